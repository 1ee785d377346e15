"""`spectgrade grade`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spectgrade.cohort.ages import find_ages
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.errors import ScanError, SpectgradeError
from spectgrade.imaging.discovery import ScanFile, find_scans
from spectgrade.imaging.laterality import Convention, parse_convention
from spectgrade.imaging.loading import AlignedScan, load_in_mni
from spectgrade.imaging.nifti import write_nifti
from spectgrade.imaging.preprocessing import PreparedScan, prepare, prepare_file
from spectgrade.model.results import ScanResult, refused, write_grades
from spectgrade.model.trained import TrainedModel
from spectgrade.reports.brain_images import thumbnail
from spectgrade.reports.scan_page import write_scan_page
from spectgrade.reports.worklist import Entry, write_worklist
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, distinct_stems
from spectgrade.storage.journal import Journal
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, map_in_processes, map_in_threads, silent

_JOURNAL_NAME = "grades.unfinished.jsonl"

_Loaded = tuple[AlignedScan, PreparedScan]


def grade(
    model: StrPath,
    scans: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    reports: bool = False,
    save_aligned: bool = False,
    ages: StrPath | None = None,
    saliency: str = "occlusion",
    show_names: bool = False,
    settings: Mapping[str, Any] | None = None,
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
        reports: Write a page per scan to `out`/reports, and the worklist `index.html`.
        save_aligned: Write each scan on the MNI grid to `out`/aligned.
        ages: A table with a scan and an age column, for the z-scores.
        saliency: "occlusion" or "grad-cam", for the reports.
        show_names: Put the patient's name from DICOM on the reports.
        settings: Changes to the model's decision rule, such as `{"grading.rule": "most-probable"}`.
        convention: "radiological" or "neurological", for files that do not record their sides.
    """
    if out is None and (reports or save_aligned):
        raise SpectgradeError("reports and save_aligned need an out folder.")
    if reports:
        from spectgrade.model.saliency import check_method  # It brings torch and MONAI.

        check_method(saliency)
    sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
    sides, grader = parse_convention(convention), TrainedModel(Path(model), device, settings)
    found = find_scans(sources)
    skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
    log_findings(skipped)
    age_table = Path(ages) if ages else None
    batch = _Batch(grader, sides, find_ages(found.scans, sources, age_table), progress)
    if out is None:
        return [result for result, _ in batch.grade(found.scans)]

    outputs = ["grades.csv", "skipped.csv", _JOURNAL_NAME]
    outputs += ["index.html", "reports"] * reports + ["aligned"] * save_aligned
    folder = OutputFolder(Path(out), "grade", outputs, overwrite)
    folder.check(inputs=[Path(model), *sources, *filter(None, [age_table])])
    inputs = [grader.manifest.model_dump(mode="json"), [file.stamp() for file in found.scans]]
    folder.begin([inputs, batch.ages, sides, reports, save_aligned, saliency, show_names])
    stems = distinct_stems([file.name for file in found.scans])
    journal = Journal(folder.path / _JOURNAL_NAME)
    kept = (Entry(ScanResult(**line.pop("result")), **line) for line in journal.entries())
    done = {entry.result.scan: entry for entry in kept}
    waiting = [file for file in found.scans if file.name not in done]
    for result, loaded in batch.grade(waiting, keep_volumes=reports or save_aligned):
        stem, entry = stems[result.scan], Entry(result)
        if loaded and save_aligned:
            volume = replace(loaded[0].volume, voxels=np.nan_to_num(loaded[0].volume.voxels))
            write_nifti(folder.path / f"aligned/{stem}.nii.gz", volume, in_mni=True)
        if reports:
            page = folder.path / f"reports/{stem}.html"
            entry = batch.report(page, result, loaded, saliency, show_names)
        journal.add(asdict(entry))
        done[result.scan] = entry
    entries = [done[file.name] for file in found.scans]
    results = [entry.result for entry in entries]
    write_grades(folder.path / "grades.csv", results, len(grader.manifest.scale))
    if skipped:
        write_csv(folder.path / "skipped.csv", ("scan", "reason"), map(asdict, skipped))
    if reports:
        write_worklist(folder.path / "index.html", entries, stems, grader.manifest)
    folder.finish()
    journal.discard()
    return results


@dataclass(frozen=True)
class _Batch:
    model: TrainedModel
    convention: Convention | None
    ages: dict[str, float]
    progress: Progress

    def grade(
        self, files: Sequence[ScanFile], *, keep_volumes: bool = False
    ) -> Iterator[tuple[ScanResult, _Loaded | None]]:
        loads: Iterator[_Loaded | PreparedScan | str]
        if keep_volumes:
            loads = map_in_threads(self._load, files, "Grading", self.progress)
        else:
            settings = self.model.manifest.config.preprocessing
            read = partial(prepare_file, settings=settings, convention=self.convention)
            jobs = [(file, self.ages.get(file.name)) for file in files]
            loads = map_in_processes(read, jobs, "Grading", self.progress)
        for file, loaded in zip(files, loads, strict=True):
            if isinstance(loaded, str):
                yield refused(file.name, loaded, self.model.manifest), None
            elif isinstance(loaded, PreparedScan):
                yield self.model.grade(file.name, loaded), None
            else:
                yield self.model.grade(file.name, loaded[1]), loaded

    def report(
        self, path: Path, result: ScanResult, loaded: _Loaded | None, saliency: str, named: bool
    ) -> Entry:
        if not loaded:
            write_scan_page(path, result, self.model.manifest)
            return Entry(result)
        aligned, prepared = loaded
        evidence = saliency, self.model.saliency(prepared, saliency)
        write_scan_page(path, result, self.model.manifest, aligned, evidence, show_name=named)
        return Entry(result, thumbnail(aligned.volume.voxels), prepared.origin)

    def _load(self, file: ScanFile) -> _Loaded | str:
        try:
            scan = load_in_mni(file, self.convention)
        except ScanError as error:
            return str(error)
        settings = self.model.manifest.config.preprocessing
        return scan, prepare(scan, settings, self.ages.get(file.name))
