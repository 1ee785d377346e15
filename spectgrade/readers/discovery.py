"""Finding the scans among files and folders, and naming each."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path

from spectgrade.errors import SpectgradeError, first_few
from spectgrade.readers.dicom_series import DicomFile
from spectgrade.readers.scan_files import ScanFile, identify, unreadable_scan
from spectgrade.storage.output import written_by

_OTHER_IMAGES = (".nrrd", ".mha", ".mhd", ".mnc", ".mgz", ".h33", ".hv", ".zip", ".bz2", ".zst")
_BIDS_MRI_FOLDERS = {"anat", "func", "dwi", "fmap", "perf"}
_BIDS_COPIES = ("derivatives", "sourcedata")
_BIDS_MARKS = ("dataset_description.json", "participants.tsv")


@dataclass(frozen=True)
class Found:
    scans: list[ScanFile]
    skipped: dict[str, str]
    """Images that are no SPECT volumes, each series once, with the reason."""


def find_scans(sources: Sequence[Path]) -> Found:
    """Every scan once, in a stable order, under the shortest name that is unique."""
    scans: dict[tuple[Path, ...], ScanFile] = {}
    skipped: dict[str, str] = {}
    for source in sources:
        if not os.path.lexists(source):
            raise SpectgradeError(f"{source} does not exist. Give a scan or a folder of scans.")
    for are_folders, group in groupby(sources, Path.is_dir):
        paths = list(group)
        entries = chain(*map(_in_folder, paths)) if are_folders else _named_files(paths)
        for scan, wanted in entries:
            if wanted:
                # Worker processes, and later readings, may have another working folder.
                files = tuple(path.absolute() for path in scan.files)
                scans.setdefault(tuple(map(_absolute, files)), replace(scan, files=files))
            else:
                skipped[scan.name + scan.series] = scan.problem
    if not scans:
        others = [f"{name}: {reason}" for name, reason in skipped.items()]
        others += [
            f"To read {source / name}, give that folder itself."
            for source in sources
            for name in _BIDS_COPIES
            if os.path.isdir(source / name)  # noqa: PTH112
        ]
        raise SpectgradeError(
            f"Found no scans in {', '.join(map(str, sources))}. Expected NIfTI, Analyze or "
            f"DICOM NM files. {first_few(others, 3, ' ')}".strip()
        )
    return Found(_uniquely_named(list(scans.values())), skipped)


def _named_files(paths: list[Path]) -> list[tuple[ScanFile, bool]]:
    """Files that the user named get a row, whatever they are. One series' slices share theirs."""
    unknown = "This is not a NIfTI, Analyze or DICOM file. Export or convert it as one of those."
    rows: dict[object, ScanFile] = {}
    series: dict[tuple[object, ...], list[DicomFile]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        scan = identify(path, path.name) or ScanFile(path.name, path, (path,), problem=unknown)
        if isinstance(scan, DicomFile):
            series[key := (path.parent, *scan.series)].append(scan)
            rows[key] = _series(path.parent, series[key])
        else:
            rows[path] = scan
    return [(scan, True) for scan in rows.values()]


def _in_folder(root: Path) -> list[tuple[ScanFile, bool]]:
    entries = []
    series: dict[tuple[object, ...], list[DicomFile]] = defaultdict(list)
    for path, error in _walk(root, set()):
        name = path.relative_to(root).as_posix()
        if not error and path.is_dir():
            entries.append((ScanFile(name, path, (), problem="This link makes a loop."), False))
            continue
        scan = unreadable_scan(name, path, error) if error else identify(path, name)
        if isinstance(scan, DicomFile):
            series[path.parent, *scan.series].append(scan)
        elif scan and path.parent.name in _BIDS_MRI_FOLDERS and path.name.startswith("sub-"):
            entries.append((replace(scan, problem="BIDS files this as an MRI."), False))
        elif scan:
            entries.append((scan, True))
        elif path.suffix.lower() in _OTHER_IMAGES:
            problem = "This format is not read. Unpack it, or convert it to NIfTI."
            entries.append((ScanFile(name, path, (path,), problem=problem), False))
    entries += [(_series(root, files), files[0].nuclear) for files in series.values()]
    return sorted(entries, key=lambda entry: (entry[0].name.split("/"), entry[0].series))


def _walk(folder: Path, above: set[Path]) -> Iterator[tuple[Path, OSError | None]]:
    """Files, and folders that cannot be entered. Follows links, but not round a loop."""
    if (real := Path(os.path.realpath(folder))) in above:
        yield folder, None
        return
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        folders = {path for path in entries if path.is_dir()}
    except OSError as error:
        yield folder, error
        return
    has_participants = any(path.name.startswith("sub-") for path in folders)
    if has_participants or any(path.name in _BIDS_MARKS for path in entries):
        entries = [path for path in entries if path.name not in _BIDS_COPIES]
    for path in entries:
        if path not in folders:
            yield path, None
        elif not _is_own_output(path):
            yield from _walk(path, above | {real})


def _series(root: Path, files: list[DicomFile]) -> ScanFile:
    first = files[0]
    paths = tuple(file.path for file in files)
    if len(files) == 1:
        name = first.path.relative_to(root).as_posix()
        return ScanFile(name, first.path, paths, "dicom", first.problem, identity=first.identity)
    folder = first.path.parent
    name = _absolute(root).name if folder == root else folder.relative_to(root).as_posix()
    return ScanFile(
        name, folder, paths, "dicom", first.problem, f"#{first.number or 1}", first.identity
    )


def _absolute(path: Path) -> Path:
    """Links among the folders are resolved, but two links to one file remain two scans."""
    if path.is_dir():
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent)) / path.name


def _uniquely_named(scans: list[ScanFile]) -> list[ScanFile]:
    places = [_absolute(scan.path) for scan in scans]
    while True:
        uses = Counter(
            name for name, _ in {(s.name, at) for s, at in zip(scans, places, strict=True)}
        )
        longer = [
            replace(scan, name=Path(*at.parts[-scan.name.count("/") - 2 :]).as_posix())
            if uses[scan.name] > 1
            else scan
            for scan, at in zip(scans, places, strict=True)
        ]
        if longer == scans:
            break
        scans = longer
    # What still shares a name is the series of one folder.
    shared, seen = Counter(scan.name for scan in scans), Counter[str]()
    named = []
    for scan in scans:
        name = scan.name + (scan.series if shared[scan.name] > 1 else "")
        seen[name] += 1
        named.append(replace(scan, name=name if seen[name] == 1 else f"{name}-{seen[name]}"))
    return named


def _is_own_output(folder: Path) -> bool:
    return folder.name in ("aligned", "dicom") and any(
        written_by(folder.parent, command, folder.name) for command in ("grade", "measure")
    )
