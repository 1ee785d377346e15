"""What tables say about scans that need have no label: ages, sexes, sites, patients and more."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from spectgrade.cohort.label import (
    DETAILS,
    SCAN_HEADINGS,
    TECHNIQUE,
    Label,
    about_rounded_ids,
    ungraded_label_of,
)
from spectgrade.cohort.label_tables import bids_tables, find_table, read_bids_labels, tables_beside
from spectgrade.cohort.matching import Closeness, Match, ScanIndex, match_rows
from spectgrade.errors import SpectgradeError
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.raw_scan import Technique
from spectgrade.scale import Scale
from spectgrade.tables.columns import MissingColumnsError, read_table
from spectgrade.tables.dates import iso_dates

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")


@dataclass
class Details:
    ages: dict[str, float] = field(default_factory=dict)
    sites: dict[str, str] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    sexes: dict[str, str] = field(default_factory=dict)
    techniques: dict[str, Technique] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    """The scans that some row is about, even if it leaves cells blank."""

    def add(self, scans: list[str], rows: list[Label]) -> None:
        matches = match_rows(rows, ScanIndex(scans))
        self.listed.update(scan for one in matches if not one.ambiguous for scan in one.scans)
        self.ages |= _by_scan([row.age for row in rows], matches)
        self.sites |= _by_scan([row.site for row in rows], matches)
        self.patients |= _by_scan([row.patient for row in rows], matches)
        self.dates |= _by_scan(iso_dates([row.date for row in rows]), matches)
        self.sexes |= _by_scan([row.sex_code for row in rows], matches)
        stated = [None if row.technique == Technique() else row.technique for row in rows]
        self.techniques |= _by_scan(stated, matches)


def find_details(scans: Sequence[ScanFile], sources: Sequence[Path], table: Path | None) -> Details:
    """Gather the details from each folder's tables and from `table`, whose ages replace theirs."""
    details = Details()
    for folder in filter(Path.is_dir, sources):
        inside = [scan.name for scan in scans if scan.path.is_relative_to(folder)]
        details.add(inside, _bids_rows(folder))
        try:
            if own := find_table(folder):
                details.add(inside, _rows(own))
        except SpectgradeError as error:  # Nobody asked for this table, so it may stop nothing.
            if not isinstance(error, MissingColumnsError):
                log.warning("The folder's table is not used. %s", error)
    if table and scans:
        rows, names = _rows(table), [scan.name for scan in scans]
        if has_ages := any(row.age for row in rows):
            details.ages.clear()
        given = Details()
        for gathered in (details, given):
            gathered.add(names, rows)
        what, found = ("an age", given.ages) if has_ages else ("a row but no age", given.listed)
        if len(found) < len(scans):
            log.warning("%s gives %s for %d of %d scans.", table, what, len(found), len(scans))
    return details


def with_bids_ages(labels: Mapping[str, Label], folder: Path) -> dict[str, Label]:
    details = Details()
    details.add(list(labels), _bids_rows(folder))
    return {
        scan: replace(label, age=label.age or details.ages.get(scan))
        for scan, label in labels.items()
    }


def _bids_rows(folder: Path) -> list[Label]:
    with suppress(SpectgradeError):
        return read_bids_labels(bids_tables(folder), Scale())
    return []


def _rows(table: Path) -> list[Label]:
    if tables := tables_beside(table):
        return read_bids_labels(tables, Scale())
    columns = {
        name: DETAILS[name] for name in ("age", "site", "patient", "date", "session", "sex")
    } | TECHNIQUE
    required = {"scan": SCAN_HEADINGS, "age": tuple(chain(*columns.values()))}
    rows = [ungraded_label_of(row, table.name) for row in read_table(table, required, columns)]
    if rounded := about_rounded_ids(rows):
        log.warning("%s", rounded)
    return rows


def _by_scan(values: Sequence[_Value | None], matches: Sequence[Match]) -> dict[str, _Value]:
    """Give each scan its closest row's value: its own, its session's, or else its patient's."""
    stated: dict[str, dict[Closeness, set[_Value]]] = {}
    for value, match in zip(values, matches, strict=True):
        if value and not match.ambiguous:
            for scan in match.scans:
                fit = min(match.fit, Closeness.PATH)
                stated.setdefault(scan, {}).setdefault(fit, set()).add(value)
    closest = {scan: by_fit[max(by_fit)] for scan, by_fit in stated.items()}
    return {scan: found.pop() for scan, found in closest.items() if len(found) == 1}
