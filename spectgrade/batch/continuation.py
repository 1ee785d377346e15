"""What a results folder may go on with: its own model and method, and its unfinished call.

Ratios of two methods cannot be compared, so a folder that mixed them would show a patient's
follow-up as a change.
"""

import logging
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from spectgrade.alignment.pose import AlignmentOptions
from spectgrade.batch.jobs import Job
from spectgrade.batch.migration import begun_with
from spectgrade.batch.work import ScanWork
from spectgrade.config import Preprocessing
from spectgrade.config_files import validate
from spectgrade.errors import SpectgradeError
from spectgrade.model.folder import (
    BUNDLED,
    NEWEST_BUNDLED,
    model_folder,
    read_manifest,
    read_stored_manifest,
)
from spectgrade.storage.files import StrPath
from spectgrade.storage.run_record import read_record

log = logging.getLogger(__name__)


def is_continued(out: StrPath, command: str, *, append: bool, overwrite: bool) -> bool:
    """Whether the call adds to what `out` holds, by appending or by resuming."""
    record = read_record(Path(out), command)
    return record is not None and not overwrite and (append or not record.finished)


def model_to_go_on_with(model: StrPath, out: StrPath) -> StrPath:
    """Give `model`, unless that is a bundled one and `out` was begun with an earlier one."""
    if (names := begun_with(Path(out), "grades")) is None:
        return model
    earlier, folder = names[0], model_folder(model)
    for name, bundled in BUNDLED.items() if folder in BUNDLED.values() else ():
        is_earlier = name != NEWEST_BUNDLED and model_folder(name) == bundled
        if is_earlier and read_stored_manifest(bundled)["fingerprint"] == earlier:
            log.warning(
                "%s was begun with the earlier bundled model %s, and goes on with it. To move to "
                "the newest, grade its scans with %s into a new --out.",
                *(out, name, NEWEST_BUNDLED),
            )
            return name
    manifest = read_manifest(folder, {})
    regions = manifest.config.preprocessing.regions
    if manifest.fingerprint == earlier and regions != Preprocessing().regions:
        log.warning(
            "%s goes on with its model's earlier measurement method, '%s'. To move to the newest, "
            "train the model again or adapt %s again, and grade the scans into a new --out.",
            *(out, regions, NEWEST_BUNDLED),
        )
    return model


def method_to_go_on_with(out: StrPath) -> Preprocessing:
    """Give the method that a folder of measures was begun with."""
    names = begun_with(Path(out), "measures")
    method = validate(Preprocessing, {"regions": names[1]} if names else {}, str(out))
    if method != Preprocessing():
        log.warning(
            "%s was begun with the earlier measurement method '%s', and goes on with it. To move "
            "to the newest, measure its scans into a new --out.",
            *(out, method.regions),
        )
    return method


def refuse_other_grader(out: Path, earlier: list[str] | None, work: ScanWork) -> None:
    model, grader = work.names_of_grader
    if earlier and (earlier[0] != model or earlier[1] not in ("", grader)):
        raise SpectgradeError(
            f"{out} holds the results of another model ({earlier[0]}) or decision rule. Append "
            "with that one, or choose another --out."
        )


def describe_call(work: ScanWork, found: Sequence[Job], jobs: Sequence[Job]) -> list[Any]:
    """Describe a call by its jobs, as `found` and as identified. Only the same call resumes."""
    model, outputs, described = work.model, work.outputs, None
    if model and model.folder:
        described = read_stored_manifest(model.folder)
        grading = model.manifest.config.grading
        unused = set() if grading.rule == "sensitivity" else {"sensitivity"}
        described["config"]["grading"] = grading.model_dump(mode="json", exclude=unused)
    stamps = [job.file.stamp() for job in found]
    ages = {job.file.name: job.stated.age for job in found if job.stated.age}
    call: list[Any] = [[described, stamps], ages, found[0].stated.convention if found else None]
    call += [outputs.reports, outputs.save_aligned, outputs.saliency, outputs.show_names]
    # An option counts only where it is used, so a run from before it existed resumes too.
    if outputs.pdf or outputs.dicom:
        call.append(outputs.folders)
    for one, job in zip(found, jobs, strict=True):
        if job.alignment != AlignmentOptions() or (model and model.manifest.profiles):
            call.append([one.file.name, astuple(job.alignment), one.stated.site])
    return call
