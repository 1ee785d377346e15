"""A results folder goes on with the model and the method that it was begun with.

Ratios of two methods cannot be compared, so a folder that mixed them would show a patient's
follow-up as a change.
"""

import logging
from pathlib import Path

from spectgrade.config import Preprocessing
from spectgrade.model.manifest import (
    EARLIER_BUNDLED,
    NEWEST_BUNDLED,
    is_bundled,
    model_folder,
    read_manifest,
)
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import read_record
from spectgrade.workflows.ledger import first_line

log = logging.getLogger(__name__)


def is_continued(out: StrPath, command: str, *, append: bool, overwrite: bool) -> bool:
    """Whether the call adds to what `out` holds, by appending or by resuming."""
    record = read_record(Path(out), command)
    return record is not None and not overwrite and (append or not record.finished)


def model_to_go_on_with(model: StrPath, out: StrPath) -> StrPath:
    """`model`, unless that is the newest bundled one and `out` was begun with an earlier one."""
    if (line := first_line(Path(out), "grades")) is None:
        return model
    begun_with = line.entry.result.model
    for name in filter(is_bundled, EARLIER_BUNDLED if is_bundled(model) else ()):
        if read_manifest(model_folder(name)).fingerprint == begun_with:
            log.warning(
                "%s was begun with the earlier bundled model %s, and goes on with it. To move to "
                "the newest, grade its scans with %s into a new --out.",
                *(out, name, NEWEST_BUNDLED),
            )
            return name
    manifest = read_manifest(model_folder(model))
    regions = manifest.config.preprocessing.regions
    if manifest.fingerprint == begun_with and regions != Preprocessing().regions:
        log.warning(
            "%s goes on with its model's earlier measurement method, '%s'. To move to the newest, "
            "train the model again or adapt %s again, and grade the scans into a new --out.",
            *(out, regions, NEWEST_BUNDLED),
        )
    return model


def method_to_go_on_with(out: StrPath) -> Preprocessing:
    """The method of a folder of measures."""
    newest, line = Preprocessing(), first_line(Path(out), "measures")
    if line is None or line.grader == newest.regions:
        return newest
    log.warning(
        "%s was begun with the earlier measurement method 'following', and goes on with it. To "
        "move to the newest, measure its scans into a new --out.",
        out,
    )
    return Preprocessing(regions="following")
