"""Finding the scans among files and folders, and naming each."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spectgrade.errors import SpectgradeError

_NIFTI_SUFFIXES = (".nii", ".nii.gz")


@dataclass(frozen=True)
class ScanFile:
    name: str
    path: Path

    def stamp(self) -> tuple[str | int, ...]:
        """Changes when the file does, without reading it."""
        try:
            status = self.path.stat()
        except OSError:
            return (self.name,)
        return self.name, status.st_size, status.st_mtime_ns


def find_scans(sources: Sequence[Path]) -> list[ScanFile]:
    """Every scan once, in a stable order, under the shortest name that is unique."""
    scans: dict[Path, ScanFile] = {}
    for source in sources:
        if not source.exists():
            raise SpectgradeError(f"{source} does not exist. Give a scan or a folder of scans.")
        if source.is_dir():
            found = [ScanFile(path.relative_to(source).as_posix(), path) for path in _walk(source)]
        else:
            found = [ScanFile(source.name, source)]
        for scan in found:
            scans.setdefault(scan.path.parent.resolve() / scan.path.name, scan)
    if not scans:
        raise SpectgradeError(
            f"Found no scans in {', '.join(map(str, sources))}. Expected .nii or .nii.gz files."
        )
    return _uniquely_named(list(scans.values()))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(_NIFTI_SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)


def _uniquely_named(scans: list[ScanFile]) -> list[ScanFile]:
    while True:
        uses = Counter(scan.name for scan in scans)
        if max(uses.values()) == 1:
            return scans
        scans = [_with_one_more_folder(scan) if uses[scan.name] > 1 else scan for scan in scans]


def _with_one_more_folder(scan: ScanFile) -> ScanFile:
    parts = (scan.path.parent.resolve() / scan.path.name).parts
    return replace(scan, name=Path(*parts[-scan.name.count("/") - 2 :]).as_posix())
