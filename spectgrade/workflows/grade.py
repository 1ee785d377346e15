"""`spectgrade grade`."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from spectgrade.alignment.record import Guidance
from spectgrade.cohort.ages import find_ages
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.steering import Steering
from spectgrade.errors import SpectgradeError
from spectgrade.measurement.pipeline import load_all
from spectgrade.measurement.scan import Request
from spectgrade.model.manifest import read_stored_manifest
from spectgrade.model.model import Model
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.laterality import parse_convention
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, silent
from spectgrade.workflows.grading_batch import Extras, GradingBatch

log = logging.getLogger(__name__)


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
    alignment: str = "auto",
    nudges: StrPath | None = None,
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
        alignment: "auto", or "as-given" to trust the files' MNI space.
        nudges: A table of corrections to the alignment per scan, in mm and degrees.

    >>> results = spectgrade.grade("model", "scans", "grades")
    >>> len(results), results[0].scan
    (28, 'scans/sim3-0001.nii.gz')
    """
    if out is None and (reports or save_aligned):
        raise SpectgradeError("reports and save_aligned need an out folder.")
    if reports:
        from spectgrade.model.saliency import check_method  # It brings torch and MONAI.

        check_method(saliency)
    sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
    sides, stored = parse_convention(convention), StoredModel(Path(model), device, settings)
    if stored.manifest.chance_warning:
        log.warning(stored.manifest.chance_warning)
    found = find_scans(sources)
    skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
    log_findings(skipped)
    known_ages = find_ages(found.scans, sources, Path(ages) if ages else None)
    guidance = Steering.read(alignment, nudges).guidance([file.name for file in found.scans])
    requests = [
        Request(file, sides, known_ages.get(file.name), guidance[file.name]) for file in found.scans
    ]
    if out is None:
        scans_read = load_all(requests, stored.manifest.config.preprocessing, "Grading", progress)
        return list(map(Model(stored).grade, scans_read))

    extras = Extras(reports, save_aligned, saliency, show_names)
    inputs = [model, *sources, ages, nudges]
    with OutputFolder(out, "grade", extras.entries(), overwrite=overwrite, inputs=inputs) as folder:
        batch = GradingBatch(folder.path, stored, requests, skipped, extras)
        described = read_stored_manifest(Path(model))
        described["config"]["grading"] = stored.manifest.config.grading.model_dump(mode="json")
        stamps = [file.stamp() for file in found.scans]
        steered = [[name, astuple(one)] for name, one in guidance.items() if one != Guidance()]
        call = [[described, stamps], known_ages, sides, *astuple(extras), *steered]
        folder.begin(call, batch.files())
        results = batch.run(progress)
        folder.finish()
        batch.journal.discard()
    return results
