"""A TABLE: a row per sample, of numeric features with the label last."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.storage.sheets import readings

log = logging.getLogger(__name__)

_Row = tuple[int, list[str]]
_IDENTIFIER = re.compile(r"(?i)|id|index|row|scan|filename|unnamed: 0")


@dataclass(frozen=True)
class FeatureTable:
    features: np.ndarray
    ranks: np.ndarray
    scale: Scale


def read_feature_table(path: Path, scale: str | Sequence[str] | None = None) -> FeatureTable:
    """Without a `scale`, the labels are numbers and sorting them gives it."""
    options = [[row for row in enumerate(rows, 1) if any(row[1])] for rows in readings(path)]
    # Of the readings with rows of one length, a decimal comma's is not the one with semicolons.
    even = [rows for rows in options if len({len(cells) for _, cells in rows}) == 1]
    rows = next((rows for rows in reversed(even) if len(rows[0][1]) > 1), None)
    if rows is None:
        raise SpectgradeError(f"{path} needs rows of equal length: features, then the label.")
    rows = _without_headings(rows, path)
    features = np.array([[_number(cell) for cell in cells[:-1]] for _, cells in rows])
    for row, column in np.argwhere(~np.isfinite(features))[:1]:
        number, cells = rows[row]
        raise SpectgradeError(
            f"{path}, row {number}, column {column + 1}: '{cells[column]}' is not a number."
        )
    labels = [cells[-1] for _, cells in rows]
    numbers = np.array([_number(label) for label in labels])
    if scale is None and np.isfinite(numbers).all():
        values, ranks = np.unique(numbers, return_inverse=True)
        if not 2 <= len(values) <= max(2, len(labels) // 2):
            raise SpectgradeError(
                f"{path} has {len(values)} different labels in {len(labels)} rows. "
                "Expected the last column to hold two or more grades."
            )
        return FeatureTable(features, ranks, Scale(tuple(f"{value:.12g}" for value in values)))
    grades = Scale.parse(scale)
    named = [grades.rank_of_label(label) for label in labels]
    if None in named:
        number, cells = rows[named.index(None)]
        raise SpectgradeError(
            f"{path}, row {number}: the label '{cells[-1]}' is outside the scale {grades}. "
            "List the labels in their order with --scale."
        )
    return FeatureTable(features, np.array(named), grades)


def _without_headings(rows: list[_Row], path: Path) -> list[_Row]:
    """Also without a column of row numbers, which in a sorted table gives the label away."""
    first = rows[0][1]
    if _IDENTIFIER.fullmatch(first[0]) and len(first) > 2:
        log.warning("%s: the first column numbers or names the rows, and is left out.", path)
        rows = [(number, cells[1:]) for number, cells in rows[1:]]
    elif np.isnan([_number(cell) for cell in first[:-1]]).all() or (
        len(first) > 2 and first == list(map(str, range(len(first))))
    ):
        rows = rows[1:]
    if not rows:
        raise SpectgradeError(f"{path} has headings but no rows. Add a row for each sample.")
    return rows


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
