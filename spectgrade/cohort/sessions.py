"""Which scans a row means, when it may name a patient and one of their visits."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date

from spectgrade.cohort.label import Label
from spectgrade.cohort.matching import Fit, Match, ScanIndex, name_parts
from spectgrade.readers.record import Identity

_BIDS_SESSION = re.compile(r"(?<![^/_])ses-([^/_.#]+)")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")
_NO_MATCH = Match([], Fit.NONE)


def session_key(session: str) -> str:
    """`ses-01`, `Visit 1` and `1.0` are one session."""
    bare = re.sub(r"^(session|ses|visit)(?![a-z])|[.,]0+$|[^\w+]|_", "", session.casefold())
    return re.sub(r"^0+(?=\d)", "", bare)


def match_rows(labels: Sequence[Label], index: ScanIndex) -> list[Match]:
    sessions = {session_key(label.session) for label in labels} - {""}
    matches = [_match(label.scan, label.session, sessions, index) for label in labels]
    if all(label.named_by_archive for label in labels) and not any(m.scans for m in matches):
        return [_match(label.patient, label.session, sessions, index) for label in labels]
    return matches


def scan_dates(scans: Sequence[str], identities: Mapping[str, Identity]) -> set[str]:
    """The days on which they were made, as far as their headers or else their paths say."""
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
    if match.fit != Fit.CONTAINER and not match.ambiguous:
        return match
    marks = {scan: _session_marks(scan, name) for scan in match.scans}
    if chosen := [scan for scan in match.scans if session_key(session) in marks[scan]]:
        return Match(chosen, Fit.SESSION, match.ambiguous and len(chosen) > 1)
    if session_key(session) in map(session_key, name_parts(name)):
        return match
    # Paths that name no visit at all leave the row to mean the patient's scans as a whole.
    unmarked = [
        scan for scan in match.scans if not (marks[scan] & sessions or _BIDS_SESSION.search(scan))
    ]
    return Match(unmarked, match.fit, match.ambiguous) if unmarked else _NO_MATCH


def _session_marks(scan: str, name: str) -> set[str]:
    """The pieces of a scan's path that may name its visit."""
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
