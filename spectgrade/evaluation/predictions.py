"""Reading a table of grades from this or any other tool."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from spectgrade.cohort.labels import SCAN_HEADINGS
from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.storage.tables import Record, Table, read_table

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
    source = {"model": record.get("model"), "trained_on": record.get("trainedon")}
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
    columns = {column for column in record.cells if re.fullmatch(r"p\d+", column)}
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
    values = np.array([_probability(cell) for cell in cells])
    if not (values.min() >= 0 and abs(values.sum() - 1) <= _ROUNDING_PER_GRADE * len(scale)):
        raise SpectgradeError(
            f"{place}: expected probabilities from 0 to 1 that sum to 1; found {', '.join(cells)}."
        )
    return values.tolist()


def _probability(cell: str) -> float:
    return parse_number(cell[:-1]) / 100 if cell.endswith("%") else parse_number(cell)
