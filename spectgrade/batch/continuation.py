"""A results folder goes on with the model and the method that it was begun with.

Ratios of two methods cannot be compared, so a folder that mixed them would show a patient's
follow-up as a change.
"""

import logging
from pathlib import Path

from spectgrade.batch.ledger import LedgerLine, ledger_name, read_lines
from spectgrade.config import Preprocessing
from spectgrade.config_files import validate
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
    if (line := _first_line(out, "grades")) is None:
        return model
    begun_with, folder = line.entry.result.model, model_folder(model)
    for name, bundled in BUNDLED.items() if folder in BUNDLED.values() else ():
        is_earlier = name != NEWEST_BUNDLED and model_folder(name) == bundled
        if is_earlier and read_stored_manifest(bundled)["fingerprint"] == begun_with:
            log.warning(
                "%s was begun with the earlier bundled model %s, and goes on with it. To move to "
                "the newest, grade its scans with %s into a new --out.",
                *(out, name, NEWEST_BUNDLED),
            )
            return name
    manifest = read_manifest(folder, {})
    regions = manifest.config.preprocessing.regions
    if manifest.fingerprint == begun_with and regions != Preprocessing().regions:
        log.warning(
            "%s goes on with its model's earlier measurement method, '%s'. To move to the newest, "
            "train the model again or adapt %s again, and grade the scans into a new --out.",
            *(out, regions, NEWEST_BUNDLED),
        )
    return model


def method_to_go_on_with(out: StrPath) -> Preprocessing:
    """Give the method that a folder of measures was begun with."""
    line = _first_line(out, "measures")
    method = validate(Preprocessing, {"regions": line.grader} if line else {}, str(out))
    if method != Preprocessing():
        log.warning(
            "%s was begun with the earlier measurement method '%s', and goes on with it. To move "
            "to the newest, measure its scans into a new --out.",
            *(out, method.regions),
        )
    return method


def _first_line(out: StrPath, table: str) -> LedgerLine | None:
    return next(iter(read_lines(Path(out, ledger_name(table))).values()), None)
