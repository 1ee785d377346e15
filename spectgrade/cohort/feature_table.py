"""A TABLE: a row per sample, of numeric features with the label last."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.storage.cells import Row, Sheet, uncalculated_error
from spectgrade.storage.sheets import read_sheets

log = logging.getLogger(__name__)

_IDENTIFIER = re.compile(r"(?i)|id|index|row|scan|filename|unnamed: 0")


@dataclass(frozen=True)
class FeatureTable:
    features: np.ndarray
    ranks: np.ndarray
    scale: Scale


def read_feature_table(path: Path, scale: str | Sequence[str] | None = None) -> FeatureTable:
    """Without a `scale`, the labels are numbers and sorting them gives it."""
    even = [sheet for sheet in read_sheets(path) if _has_even_rows(sheet)]
    if not even:
        raise SpectgradeError(f"{path} needs rows of equal length: features, then the label.")
    # Semicolons are tried after commas, and win: the commas are then decimal ones.
    sheet = even[-1]
    if sheet.problem:
        raise SpectgradeError(sheet.problem)
    if formulas := [address for row in sheet.uncalculated.values() for address in row.values()]:
        raise uncalculated_error(path, formulas[0])
    rows = _without_headings(sheet.rows, path)
    features = np.array([[parse_number(cell) for cell in cells[:-1]] for _, cells in rows])
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        number, cells = rows[row]
        raise SpectgradeError(
            f"{path}, row {number}, column {column + 1}: '{cells[column]}' is not a number."
        )
    labels = [cells[-1] for _, cells in rows]
    numbers = np.array([parse_number(label) for label in labels])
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


def _has_even_rows(sheet: Sheet) -> bool:
    lengths = {len(row.cells) for row in sheet.rows}
    return len(lengths) == 1 and min(lengths) > 1


def _without_headings(rows: list[Row], path: Path) -> list[Row]:
    """Also without a column of row numbers, which in a sorted table gives the label away."""
    first = rows[0].cells
    if _IDENTIFIER.fullmatch(first[0]) and len(first) > 2:
        log.warning("%s: the first column numbers or names the rows, and is left out.", path)
        rows = [Row(number, cells[1:]) for number, cells in rows[1:]]
    elif np.isnan([parse_number(cell) for cell in first[:-1]]).all() or (
        len(first) > 2 and first == list(map(str, range(len(first))))
    ):
        rows = rows[1:]
    if not rows:
        raise SpectgradeError(f"{path} has headings but no rows. Add a row for each sample.")
    return rows
