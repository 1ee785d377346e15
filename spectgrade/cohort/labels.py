"""A data set's labels: from a table, or from one subfolder per grade."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spectgrade.cohort.bids_tables import PARTICIPANTS, bids_tables, read_bids_labels, tables_beside
from spectgrade.cohort.headings import DETAILS, GRADE_HEADINGS, READER_COLUMNS, SCAN_HEADINGS
from spectgrade.cohort.label import Label, label_of, site_key
from spectgrade.cohort.votes import reader_columns, with_column_votes
from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.storage.tables import MissingColumnsError, Record, Table, read_table

_REQUIRED = {"scan": SCAN_HEADINGS, "grade": GRADE_HEADINGS}
_TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")


class NoLabelsError(SpectgradeError):
    pass


def find_table(data: Path) -> Path | None:
    try:
        files = {path.name.lower(): path for path in data.iterdir()}
    except OSError as error:
        raise SpectgradeError(
            f"Cannot open {data} as a folder of scans: {error.strerror}."
        ) from error
    tables = [files[name] for name in _TABLE_NAMES if name in files]
    if len(tables) > 1:
        raise SpectgradeError(
            f"{data} has both {tables[0].name} and {tables[1].name}. Choose one with --labels."
        )
    return next(iter(tables or bids_tables(data)), None)


def read_labels(table: Table, scale: Scale) -> list[Label]:
    """Any one table of a BIDS data set stands for them all."""
    bids = tables_beside(table) if isinstance(table, Path) else []
    labels = read_bids_labels(bids, scale)
    if not any(label.needs_scan for label in labels):
        labels = _labels_in(table, scale)
    if not labels:
        raise SpectgradeError(f"{table} has headings but no rows. Add a row for each scan.")
    sites = {site_key(label.site): label.site for label in reversed(labels)}
    readers = {label.reader.casefold(): label.reader for label in reversed(labels)}
    return [
        replace(label, site=sites[site_key(label.site)], reader=readers[label.reader.casefold()])
        for label in labels
    ]


def _labels_in(table: Table, scale: Scale) -> list[Label]:
    try:
        records = read_table(table, _REQUIRED, DETAILS)
    except MissingColumnsError:
        records = _records_with_only_readers(table, scale)
        if not records:
            raise
    columns = reader_columns(records, scale)
    return [
        with_column_votes(label_of(row, table.name, scale), row, columns, scale) for row in records
    ]


def _records_with_only_readers(table: Table, scale: Scale) -> list[Record]:
    try:
        records = read_table(
            table, {"scan": SCAN_HEADINGS, "first reader": READER_COLUMNS}, DETAILS
        )
    except MissingColumnsError:
        return []
    return records if reader_columns(records, scale) else []


def labels_from_folders(data: Path, scans: Sequence[str], scale: Scale) -> list[Label]:
    labels = []
    for scan in scans:
        folder, slash, _ = scan.partition("/")
        if slash:
            rank = rank_of_folder(folder, scale)
            labels.append(Label(scan, folder, rank, f"the folder {folder}"))
    if all(label.rank is None for label in labels):
        raise NoLabelsError(
            f"{data} has no labels. Expected labels.csv (or .tsv, .xlsx), {PARTICIPANTS}, or a "
            f"subfolder for each grade of the --scale {scale}. Add one, or give --labels FILE."
        )
    return labels


def rank_of_folder(folder: str, scale: Scale) -> int | None:
    """Understands `mild`, `1`, `grade1` and `1_mild`."""
    if (rank := scale.rank_of_label(folder)) is not None:
        return rank
    parts = re.fullmatch(r"(?i)(?:grade|class|label)?[ _-]*(\d+)[ _.-]*(.*)", folder)
    ranks = {scale.rank_of_label(part) for part in parts.groups() if part} if parts else set()
    return ranks.pop() if len(ranks) == 1 else None
