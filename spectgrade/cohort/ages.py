"""Ages for scans that need have no label, or whose label gives none."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spectgrade.cohort.bids_tables import bids_tables, read_bids_labels, tables_beside
from spectgrade.cohort.headings import AGE_HEADINGS, DETAILS, SCAN_HEADINGS
from spectgrade.cohort.label import Label, ungraded_label_of
from spectgrade.cohort.labels import find_table
from spectgrade.cohort.matching import Fit, ScanIndex
from spectgrade.cohort.sessions import match_rows
from spectgrade.errors import SpectgradeError
from spectgrade.readers.discovery import ScanFile
from spectgrade.scale import Scale
from spectgrade.storage.tables import read_table

log = logging.getLogger(__name__)


def find_ages(
    scans: Sequence[ScanFile], sources: Sequence[Path], table: Path | None
) -> dict[str, float]:
    """From `table`, or else from each source folder's own tables, if those have ages."""
    if table:
        ages = _ages_of([scan.name for scan in scans], _rows(table))
        if len(ages) < len(scans):
            log.warning("%s gives an age for %d of %d scans.", table, len(ages), len(scans))
        return ages
    ages = {}
    for folder in filter(Path.is_dir, sources):
        inside = [scan.name for scan in scans if scan.path.is_relative_to(folder)]
        ages |= _bids_ages(inside, folder)
        with suppress(SpectgradeError):  # Nobody asked for this table, so it may stop nothing.
            if own := find_table(folder):
                ages |= _ages_of(inside, _rows(own))
    return ages


def with_bids_ages(labels: Mapping[str, Label], folder: Path) -> dict[str, Label]:
    ages = _bids_ages(list(labels), folder)
    return {scan: replace(label, age=label.age or ages.get(scan)) for scan, label in labels.items()}


def _bids_ages(scans: list[str], folder: Path) -> dict[str, float]:
    with suppress(SpectgradeError):
        if tables := bids_tables(folder):
            return _ages_of(scans, read_bids_labels(tables, Scale()))
    return {}


def _rows(table: Path) -> list[Label]:
    if tables := tables_beside(table):
        return read_bids_labels(tables, Scale())
    columns = {field: DETAILS[field] for field in ("patient", "session")}
    records = read_table(table, {"scan": SCAN_HEADINGS, "age": AGE_HEADINGS}, columns)
    return [ungraded_label_of(record, table.name) for record in records]


def _ages_of(scans: list[str], rows: list[Label]) -> dict[str, float]:
    """The closest row decides: a scan's own, then its session's, then its patient's."""
    stated: dict[str, dict[Fit, set[float]]] = {}
    for row, match in zip(rows, match_rows(rows, ScanIndex(scans)), strict=True):
        if row.age and not match.ambiguous:
            for scan in match.scans:
                fit = min(match.fit, Fit.PATH)
                stated.setdefault(scan, {}).setdefault(fit, set()).add(row.age)
    closest = {scan: by_fit[max(by_fit)] for scan, by_fit in stated.items()}
    return {scan: ages.pop() for scan, ages in closest.items() if len(ages) == 1}
