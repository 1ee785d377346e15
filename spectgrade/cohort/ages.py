"""Ages for scans that are being graded, and so need have no label."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from spectgrade.cohort.labels import AGE_HEADINGS, SCAN_HEADINGS, age_in, find_table
from spectgrade.cohort.matching import ScanIndex
from spectgrade.errors import SpectgradeError
from spectgrade.readers.discovery import ScanFile
from spectgrade.storage.tables import read_table

log = logging.getLogger(__name__)


def find_ages(
    scans: Sequence[ScanFile], sources: Sequence[Path], table: Path | None
) -> dict[str, float]:
    """From `table`, or else from each source folder's own label table, if that has ages."""
    if table:
        ages = _ages_in(table, scans)
        if len(ages) < len(scans):
            log.warning("%s gives an age for %d of %d scans.", table, len(ages), len(scans))
        return ages
    ages = {}
    for folder in filter(Path.is_dir, sources):
        with suppress(SpectgradeError):  # Nobody asked for this table, so it may stop nothing.
            if own := find_table(folder):
                ages |= _ages_in(own, [scan for scan in scans if scan.path.is_relative_to(folder)])
    return ages


def _ages_in(table: Path, scans: Sequence[ScanFile]) -> dict[str, float]:
    index = ScanIndex([scan.name for scan in scans])
    stated: dict[str, set[float]] = {}
    for record in read_table(table, {"scan": SCAN_HEADINGS, "age": AGE_HEADINGS}, {}):
        match, age = index.match(record.cells["scan"]), age_in(record)
        if age and not match.ambiguous:
            for scan in match.scans:
                stated.setdefault(scan, set()).add(age)
    return {scan: ages.pop() for scan, ages in stated.items() if len(ages) == 1}
