"""Which scans a row means: it may give a path, a file name, a stem, a patient or a visit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from enum import IntEnum

from spectgrade.cohort.label import Label
from spectgrade.readers.raw_scan import Identity

_Parts = tuple[str, ...]

_EXTENSION = re.compile(r"(\.(nii|hdr|img|dcm|ima))?(\.gz)?(?=#|$)")
# PPMI's files are named like PPMI_3001_NM_Reconstructed_DaTSCAN_..._S1234_I5678.
PPMI_NAME = re.compile(r"ppmi_(\d+)_.*")
_IMAGE_ID = re.compile(r".*_(i\d+)")

OTHER_FILE = (
    "The file that was read under this name is not here. If it was only converted or anonymised, "
    "delete the table's column file_fingerprint."
)

_BIDS_SESSION = re.compile(r"(?<![^/_])ses-([^/_.#]+)")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")


class Closeness(IntEnum):
    """How well a name fits a scan; a closer fit wins."""

    NONE = 0
    CONTAINER = 1
    SESSION = 2
    NUMBER = 3
    PATH_END = 4
    PATH = 5
    EXACT = 6


@dataclass(frozen=True)
class Match:
    scans: list[str]
    fit: Closeness
    ambiguous: bool = False
    """The name fits several scans, and not because they share a folder."""


class ScanIndex:
    def __init__(self, scans: Sequence[str]) -> None:
        self._exact = set(scans)
        self._whole: dict[_Parts, list[str]] = defaultdict(list)
        self._ends: dict[_Parts, list[str]] = defaultdict(list)
        self._containers: dict[_Parts, dict[_Parts, list[str]]] = defaultdict(dict)
        self._numbers: dict[str, set[str]] = defaultdict(set)
        self._participants: dict[str, set[str]] = defaultdict(set)
        self._container_paths: set[_Parts] = set()
        for scan in scans:
            self._add(scan, name_parts(scan))

    def _add(self, scan: str, parts: _Parts) -> None:
        self._whole[parts].append(scan)
        for end in _endings(parts):
            self._ends[end].append(scan)
        for container in _containers(parts):
            self._container_paths.add(container)
            for end in _endings(container):
                self._containers[end].setdefault(container, []).append(scan)
        for part in {*parts, *(container[-1] for container in _containers(parts))}:
            if number := _number(part):
                self._numbers[number].add(part)
            elif part.startswith("sub-") and (number := _number(part.removeprefix("sub-"))):
                self._participants[number].add(part)

    def match(self, name: str) -> Match:
        if name in self._exact:
            return Match([name], Closeness.EXACT)
        parts = name_parts(name)
        match = self._match(parts)
        if match.scans or len(parts) != 1:
            return match
        # Tables often leave out BIDS's sub-, and the I of PPMI's image IDs.
        bare = _number(parts[0]) or parts[0]
        spellings = {f"sub-{parts[0]}", f"i{bare}", *self._participants.get(bare, ())}
        found = [self._match((spelling,)) for spelling in sorted(spellings)]
        return _any_of([match for match in found if match.scans], Closeness.CONTAINER) or match

    def _match(self, parts: _Parts) -> Match:
        # Spreadsheets drop the leading zeros of 007.
        respelled = self._numbers.get(_number(parts[0]), ()) if len(parts) == 1 else ()
        spellings = [(spelling,) for spelling in sorted(respelled)]
        files = self._files(parts) or _any_of(list(map(self._files, spellings)), Closeness.NUMBER)
        folder = self._folder(parts) or _any_of(
            list(map(self._folder, spellings)), Closeness.CONTAINER
        )
        if not (files and folder):
            return files or folder or Match([], Closeness.NONE)
        if files.ambiguous:  # Such as a file named 1 in every patient's folder.
            return folder
        if set(files.scans) <= set(folder.scans):
            return files
        return Match(files.scans + folder.scans, files.fit, ambiguous=True)

    def _files(self, parts: _Parts) -> Match | None:
        if scans := self._whole.get(parts):
            return Match(scans, Closeness.PATH, len(scans) > 1)
        # Either path may be the longer, but folders that both give must agree.
        if scans := self._ends.get(parts):
            return Match(scans, Closeness.PATH_END, len(scans) > 1)
        for end in _endings(parts):
            if scans := self._whole.get(end):
                return Match(scans, Closeness.PATH_END, len(scans) > 1)
            if end[:-1] in self._container_paths:
                break  # Its folder is here and lacks it, so a namesake further up is another scan.
        return None

    def _folder(self, parts: _Parts) -> Match | None:
        for end in _endings(parts):
            folders = self._containers.get(end, {})
            if end in self._container_paths:
                return Match(folders[end], Closeness.CONTAINER)
            if folders and end == parts:
                scans = [scan for inside in folders.values() for scan in inside]
                return Match(scans, Closeness.CONTAINER, len(folders) > 1)
        return None


def _any_of(options: Sequence[Match | None], fit: Closeness) -> Match | None:
    if not (matches := list(filter(None, options))):
        return None
    scans = [scan for match in matches for scan in match.scans]
    return Match(scans, fit, len(matches) > 1 or matches[0].ambiguous)


def name_parts(name: str) -> _Parts:
    plain = _EXTENSION.sub("", unicodedata.normalize("NFC", name).casefold())
    return tuple(part for part in re.split(r"[/\\]", plain) if part not in ("", ".", ".."))


def _endings(parts: _Parts) -> list[_Parts]:
    return [parts[start:] for start in range(len(parts))]


def _containers(parts: _Parts) -> list[_Parts]:
    """List the folders above a scan, what it is a series of, and the IDs in its name."""
    *folders, name = parts or ("",)
    containers = [parts[:depth] for depth in range(1, len(parts))]
    if "#" in name:
        containers.append((*folders, name.rpartition("#")[0]))
    if name.startswith("sub-") and (participant := name.partition("_")[0]) not in folders:
        containers.append((*folders, participant))
    for pattern in (PPMI_NAME, _IMAGE_ID):
        if (named := pattern.fullmatch(name)) and named[1] not in folders:
            containers.append((*folders, named[1]))
    return containers


def _number(text: str) -> str:
    digits = re.fullmatch(r"0*([0-9]+)([.,]0+)?", text)
    return digits[1] if digits else ""


_NO_MATCH = Match([], Closeness.NONE)


def session_key(session: str) -> str:
    """Reduce a session's name, so that `ses-01`, `Visit 1` and `1.0` are equal."""
    plain = re.sub(r"_arm_\d+$|[.,]0+$", "", session.casefold())  # REDCap adds the arm.
    plain = re.sub(r"(?<!\S)-(?=\d)", "minus", plain)
    plain = re.sub(r"^(\D*\d+)\.(\d+)$", r"\1point\2", plain)
    bare = re.sub(r"^(session|ses|visit)(?![a-z])|[^\w+]|_", "", plain)
    return re.sub(r"^0+(?=\d)", "", bare)


def match_rows(labels: Sequence[Label], index: ScanIndex) -> list[Match]:
    sessions = {session_key(label.session) for label in labels} - {""}
    matches = [_match(label.scan, label.session, sessions, index) for label in labels]
    if all(label.named_by_archive for label in labels) and not any(m.scans for m in matches):
        return [_match(label.patient, label.session, sessions, index) for label in labels]
    return matches


def scan_dates(scans: Sequence[str], identities: Mapping[str, Identity]) -> set[str]:
    """Collect the scans' dates, from their headers or else from their paths."""
    dates = set()
    for scan in scans:
        if scan in identities and identities[scan].date:
            dates.add(identities[scan].date)
        elif in_path := _DATE.search(scan):
            with suppress(ValueError):  # A long number may only look like a date.
                dates.add(date(*map(int, in_path.groups())).isoformat())
    return dates


def _match(name: str, session: str, sessions: set[str], index: ScanIndex) -> Match:
    match = index.match(name)
    if not session:
        return match
    if not match.scans:
        joined = (index.match(f"{name}{separator}{session}") for separator in "_-")
        return next((match for match in joined if match.scans), _NO_MATCH)
    if match.fit != Closeness.CONTAINER and not match.ambiguous:
        return match
    marks = {scan: _session_marks(scan, name) for scan in match.scans}
    if chosen := [scan for scan in match.scans if session_key(session) in marks[scan]]:
        return Match(chosen, Closeness.SESSION, match.ambiguous and len(chosen) > 1)
    if session_key(session) in map(session_key, name_parts(name)):
        return match
    # Paths that name no visit at all leave the row to mean the patient's scans as a whole.
    unmarked = [
        scan for scan in match.scans if not (marks[scan] & sessions or _BIDS_SESSION.search(scan))
    ]
    return Match(unmarked, match.fit, match.ambiguous) if unmarked else _NO_MATCH


def _session_marks(scan: str, name: str) -> set[str]:
    """Return the pieces of a scan's path that may name its visit."""
    if stated := _BIDS_SESSION.findall(scan):
        return set(map(session_key, stated))
    parts = name_parts(scan)
    own = [session_key(part) for part in name_parts(name)]
    marks = set()
    for part in parts:
        if session_key(part) in own:
            own.remove(session_key(part))  # Once only: patient 1 may have a visit 1.
        else:
            pieces = {session_key(piece) for piece in part.split("_")}
            marks |= {session_key(part)} | pieces - set(map(session_key, name_parts(name)))
    return marks


def with_files_found(
    labels: Sequence[Label], digests: Callable[[], Mapping[str, str]]
) -> tuple[list[Label], list[Label]]:
    """Point the rows that state a file's fingerprint at that file, since cameras reuse names.

    Returns the usable rows, and those whose file is not among the scans that `digests` lists.
    """
    if not any(label.content for label in labels):
        return list(labels), []  # Without reading every file for its digest.
    scans_with: dict[str, list[str]] = defaultdict(list)
    for scan, digest in digests().items():
        scans_with[digest].append(scan)
    found, lost = [], []
    for label in labels:
        if not label.content:
            found.append(label)
        elif copies := scans_with.get(label.content):
            found.append(
                replace(label, scan=(ScanIndex(copies).match(label.scan).scans or copies)[0])
            )
        else:
            lost.append(label)
    return found, lost
