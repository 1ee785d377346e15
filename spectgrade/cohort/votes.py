"""Several readers' grades of one scan: from a column each, or from a row each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high, median_low
from typing import Any

import numpy as np

from spectgrade.cohort.label import Label
from spectgrade.scale import Scale
from spectgrade.storage.tables import Record

_UNNAMED = "unnamed"
# Headings arrive in lower case, with only their letters and digits.
_COLUMN = re.compile(r"(?:grade)?(reader|rater|observer)(?!s$|id$|name$)(.+?)(?:grade|score)?")
_NUMBER_OR_LETTER = re.compile(r"\d+|[a-z]")
_NO_READINGS = re.compile("conf|certain|count|agree|note|comment|time|date|years|exper|quality")


def reader_columns(records: Sequence[Record], scale: Scale) -> dict[str, str]:
    """Each with its reader's name. `reader_smith` counts only if it holds nothing but grades."""
    columns = {}
    for key in records[0].cells if records else ():
        if not (parts := _COLUMN.fullmatch(key)) or _NO_READINGS.search(key):
            continue
        if _NUMBER_OR_LETTER.fullmatch(parts[2]):
            columns[key] = f"{parts[1]} {parts[2].upper()}"
            continue
        cells = set(filter(None, (record.get(key) for record in records)))
        if cells and all(scale.rank_of_label(cell) is not None for cell in cells):
            columns[key] = f"{parts[1]} {parts[2].capitalize()}"
    return columns


def with_column_votes(label: Label, record: Record, columns: dict[str, str], scale: Scale) -> Label:
    """A grade column beside the readers' is their consensus. Otherwise the median is."""
    votes = []
    for key, reader in columns.items():
        rank = scale.rank_of_label(record.cells[key])
        if rank is not None:
            votes.append((reader, rank))
        elif record.get(key) and "grade" not in record.cells:
            return replace(label, text=record.get(key), rank=None)
    label = replace(label, votes=tuple(votes))
    return label if label.text or not votes else _with_median(label, scale)


def with_row_votes(label: Label, rows: Sequence[Label], scale: Scale) -> Label:
    """`rows` are all about one scan, and no reader among them contradicts themselves."""
    graded = [row for row in rows if row.text]
    if not any(row.reader for row in graded):
        return label
    if unusable := [row for row in graded if row.rank is None]:
        return unusable[0]
    votes = {row.reader or _UNNAMED: row.rank or 0 for row in graded}
    details: dict[str, Any] = {
        name: next(filter(None, (getattr(row, name) for row in rows)), getattr(label, name))
        for name in ("age", "site", "sex")
    }
    return _with_median(replace(label, votes=tuple(votes.items()), **details), scale)


def _with_median(label: Label, scale: Scale) -> Label:
    rank = median_high(rank for _, rank in label.votes)
    return replace(label, rank=rank, text=scale.names[rank])


def soft_targets(labels: Sequence[Label], n_grades: int) -> np.ndarray | None:
    """Each scan's shares of the votes, unless a consensus overrules them. None if all agree."""
    targets = np.zeros((len(labels), n_grades))
    for row, label in zip(targets, labels, strict=True):
        ranks = [rank for _, rank in label.votes]
        if not ranks or not median_low(ranks) <= (label.rank or 0) <= median_high(ranks):
            ranks = [label.rank or 0]
        row += np.bincount(ranks, minlength=n_grades) / len(ranks)
    return targets if (targets.max(axis=1, initial=0) < 1).any() else None
