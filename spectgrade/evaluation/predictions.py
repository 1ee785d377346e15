"""Reading a table of grades from this or any other tool."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from spectgrade.cohort.label import SCAN_HEADINGS
from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.geometry.atlas import SIDES
from spectgrade.scale import Scale
from spectgrade.tables.columns import MissingColumnsError, Record, Table, read_table

_REQUIRED = {"scan": ("scan", *SCAN_HEADINGS), "grade": ("grade", "prediction", "predicted")}
# Allows for probabilities rounded to two decimals.
_ROUNDING_PER_GRADE = 0.005


@dataclass(frozen=True)
class Prediction:
    scan: str
    grade: int | None
    """None for a refused scan."""
    probabilities: list[float]
    """Empty if the table gives none."""
    review: bool = False
    model: str = ""
    trained_on: str = ""
    reason: str = ""
    age: float | None = None
    training_mix: tuple[float, ...] = ()
    score: float | None = None
    """Instead of a grade: a plain number that rises with it."""
    right_minus_left: float = math.nan
    """Of the putamina's binding ratios, if the table has them and is sure of their sides."""


def read_predictions(table: Table, scale: Scale) -> list[Prediction]:
    records = read_table(table, _REQUIRED, {})
    predictions = [_prediction(record, f"{table}, row {record.row}", scale) for record in records]
    for scan, uses in Counter(prediction.scan for prediction in predictions).items():
        if uses > 1:
            raise SpectgradeError(
                f"{table} lists the scan '{scan}' {uses} times. Give each scan a name of its own."
            )
    graded = [prediction for prediction in predictions if prediction.grade is not None]
    bare = [prediction.scan for prediction in graded if not prediction.probabilities]
    if 0 < len(bare) < len(graded):
        raise SpectgradeError(
            f"{table} has no probabilities for '{bare[0]}'. Give them for all graded scans or none."
        )
    return predictions


def _prediction(record: Record, place: str, scale: Scale) -> Prediction:
    status, written = record.get("status").casefold(), record.cells["grade"]
    grade = scale.rank_of_prediction(written)
    age, mix = parse_number(record.get("age")), record.get("trainingmix").split()
    source: dict[str, Any] = {
        "model": record.get("model"),
        "trained_on": record.get("trainedon"),
        "reason": record.get("reason"),
        "age": age if age > 0 else None,
        "training_mix": tuple(map(parse_number, mix)),
    }
    if Code.SIDES_UNKNOWN.key not in record.get("flags").split():
        left, right = (parse_number(record.get(f"sbrputamen{side}")) for side in SIDES)
        source["right_minus_left"] = right - left
    if status == "refused" or (grade is None and not record.get("grade")):
        return Prediction(record.cells["scan"], None, [], False, **source)
    name = record.get("gradename")
    if grade is None or (name and scale.rank_of_label(name) != grade):
        raise SpectgradeError(
            f"{place}: the grade '{written}'{f' ({name})' if name else ''} does not fit the scale "
            f"{scale}, ranked 0 to {len(scale) - 1}. List the grades' names with --scale."
        )
    probabilities = _probabilities(record, place, scale)
    return Prediction(record.cells["scan"], grade, probabilities, status == "review", **source)


def _probabilities(record: Record, place: str, scale: Scale) -> list[float]:
    columns = {column for column in record.cells if column[:1] == "p" and column[1:].isdecimal()}
    if not any(map(record.get, columns)):
        return []
    expected = [f"p{rank}" for rank in range(len(scale))]
    if columns != set(expected):
        raise SpectgradeError(
            f"{place}: the scale {scale} needs the columns p_0 to p_{len(scale) - 1}; found "
            f"{', '.join(f'p_{column[1:]}' for column in sorted(columns))}. "
            "List the grades' names with --scale."
        )
    cells = [record.cells[column] for column in expected]
    values = [_probability(cell) for cell in cells]
    if not (min(values) >= 0 and abs(sum(values) - 1) <= _ROUNDING_PER_GRADE * len(scale)):
        raise SpectgradeError(
            f"{place}: expected probabilities from 0 to 1 that sum to 1; found {', '.join(cells)}."
        )
    return values


def _probability(cell: str) -> float:
    return parse_number(cell[:-1]) / 100 if cell.endswith("%") else parse_number(cell)


def read_scores(table: Table, column: str) -> list[Prediction] | None:
    """Read a column of scores, or None if it is absent. A leading minus says lower is worse.

    Without such a column, the worse of COLUMN_left and COLUMN_right is taken.
    """
    sign, name = -1 if column.startswith("-") else 1, column.removeprefix("-")
    for headings in ([name], [f"{name}_{side}" for side in SIDES]):
        fields = {f"score {number}": [heading] for number, heading in enumerate(headings)}
        try:
            records = read_table(table, {"scan": _REQUIRED["scan"], **fields}, {})
        except MissingColumnsError:
            continue
        scored: dict[str, Prediction] = {}
        for record in records:
            cells, scan = [record.get(field) for field in fields], record.cells["scan"]
            if not all(cells):
                continue
            numbers, place = (
                sign * np.array(list(map(parse_number, cells))),
                f"{table}, row {record.row}",
            )
            if not np.isfinite(numbers).all():
                raise SpectgradeError(
                    f"{place}: {name} must be a number; found {', '.join(cells)}."
                )
            prediction = Prediction(scan, None, [], score=float(numbers.max()))
            if scored.setdefault(scan, prediction) != prediction:
                raise SpectgradeError(f"{place}: '{scan}' has another {name} in an earlier row.")
        return list(scored.values())
    return None
