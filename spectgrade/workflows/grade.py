"""`spectgrade grade`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from spectgrade.errors import ScanError
from spectgrade.imaging.discovery import ScanFile, find_scans
from spectgrade.imaging.preprocessing import PreparedScan, prepare
from spectgrade.model.results import ScanResult, refused, write_grades
from spectgrade.model.trained import TrainedModel
from spectgrade.storage.files import StrPath
from spectgrade.storage.journal import Journal
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, map_in_threads, silent

_JOURNAL_NAME = "grades.unfinished.jsonl"


def grade(
    model: StrPath,
    scans: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[ScanResult]:
    """Grade scans, and write `grades.csv` if `out` is given.

    A scan that cannot be graded is returned as refused, and never stops the rest.
    The same call on an unfinished `out` keeps the rows that were finished.

    Args:
        model: A folder written by `train`.
        scans: Files, or folders to search at any depth.
    """
    sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
    grader = TrainedModel(Path(model), device)
    files = find_scans(sources)
    if out is None:
        return list(_grade_each(grader, files, progress))

    folder = OutputFolder(Path(out), "grade", ("grades.csv", _JOURNAL_NAME), overwrite)
    folder.check(inputs=[Path(model), *sources])
    folder.begin([grader.manifest.fingerprint, [file.stamp() for file in files]])
    journal = Journal(folder.path / _JOURNAL_NAME)
    done = {entry["scan"]: ScanResult(**entry) for entry in journal.entries()}
    for result in _grade_each(grader, [file for file in files if file.name not in done], progress):
        journal.add(asdict(result))
        done[result.scan] = result
    results = [done[file.name] for file in files]
    write_grades(folder.path / "grades.csv", results, len(grader.manifest.scale))
    folder.finish()
    journal.discard()
    return results


def _grade_each(
    grader: TrainedModel, files: Sequence[ScanFile], progress: Progress
) -> Iterator[ScanResult]:
    def read(file: ScanFile) -> PreparedScan | ScanResult:
        try:
            return prepare(file, grader.manifest.config.preprocessing)
        except ScanError as error:
            return refused(file.name, str(error), grader.manifest)

    for file, scan in zip(files, map_in_threads(read, files, "Grading", progress), strict=True):
        yield scan if isinstance(scan, ScanResult) else grader.grade(file.name, scan)
