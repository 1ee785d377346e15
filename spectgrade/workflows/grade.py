"""`spectgrade grade`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.errors import ScanError, SpectgradeError
from spectgrade.imaging.discovery import ScanFile, find_scans
from spectgrade.imaging.laterality import Convention, parse_convention
from spectgrade.imaging.loading import AlignedScan, load_in_mni
from spectgrade.imaging.nifti import write_nifti
from spectgrade.imaging.preprocessing import prepare
from spectgrade.model.results import ScanResult, refused, write_grades
from spectgrade.model.trained import TrainedModel
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, distinct_stems
from spectgrade.storage.journal import Journal
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, map_in_threads, silent

_JOURNAL_NAME = "grades.unfinished.jsonl"
_OUTPUTS = ("grades.csv", "skipped.csv", "aligned", _JOURNAL_NAME)


def grade(
    model: StrPath,
    scans: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    save_aligned: bool = False,
    convention: str | None = None,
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
        save_aligned: Write each scan on the MNI grid to `out`/aligned.
        convention: "radiological" or "neurological", for files that do not record their sides.
    """
    if out is None and save_aligned:
        raise SpectgradeError("save_aligned needs an out folder.")
    sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
    sides, grader = parse_convention(convention), TrainedModel(Path(model), device)
    found = find_scans(sources)
    skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
    log_findings(skipped)
    if out is None:
        return [result for result, _ in _grade_each(grader, found.scans, sides, progress)]

    folder = OutputFolder(Path(out), "grade", _OUTPUTS, overwrite)
    folder.check(inputs=[Path(model), *sources])
    stamps = [file.stamp() for file in found.scans]
    folder.begin([grader.manifest.fingerprint, stamps, save_aligned, sides])
    journal, stems = (
        Journal(folder.path / _JOURNAL_NAME),
        distinct_stems([f.name for f in found.scans]),
    )
    done = {entry["scan"]: ScanResult(**entry) for entry in journal.entries()}
    pending = [file for file in found.scans if file.name not in done]
    for result, scan in _grade_each(grader, pending, sides, progress):
        if scan and save_aligned:
            volume = replace(scan.volume, voxels=np.nan_to_num(scan.volume.voxels))
            write_nifti(folder.path / f"aligned/{stems[result.scan]}.nii.gz", volume, in_mni=True)
        journal.add(asdict(result))
        done[result.scan] = result
    results = [done[file.name] for file in found.scans]
    write_grades(folder.path / "grades.csv", results, len(grader.manifest.scale))
    if skipped:
        write_csv(folder.path / "skipped.csv", ("scan", "reason"), map(asdict, skipped))
    folder.finish()
    journal.discard()
    return results


def _grade_each(
    grader: TrainedModel,
    files: Sequence[ScanFile],
    convention: Convention | None,
    progress: Progress,
) -> Iterator[tuple[ScanResult, AlignedScan | None]]:
    def read(file: ScanFile) -> AlignedScan | str:
        try:
            return load_in_mni(file, convention)
        except ScanError as error:
            return str(error)

    for file, scan in zip(files, map_in_threads(read, files, "Grading", progress), strict=True):
        if isinstance(scan, str):
            yield refused(file.name, scan, grader.manifest), None
        else:
            yield grader.grade(file.name, prepare(scan, grader.manifest.config.preprocessing)), scan
