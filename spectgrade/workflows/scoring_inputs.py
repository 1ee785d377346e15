"""Grades and labels, from files or from memory, joined and scored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from spectgrade import SpectgradeError
from spectgrade.cohort.findings import Finding, log_findings, stop_on_errors
from spectgrade.cohort.joining import join_labels
from spectgrade.cohort.labels import read_labels
from spectgrade.errors import first_few
from spectgrade.evaluation.predictions import read_predictions
from spectgrade.evaluation.summary import Evaluation
from spectgrade.model.results import ScanResult, grade_columns, grade_count, grade_row
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.scale import Scale
from spectgrade.storage.files import StrPath
from spectgrade.storage.frames import sheet_of_frame, sheet_of_rows
from spectgrade.storage.tables import Table
from spectgrade.tasks import check_seed

if TYPE_CHECKING:
    import pandas as pd

Grades: TypeAlias = "StrPath | Iterable[ScanResult] | pd.DataFrame"
Labels: TypeAlias = "StrPath | Mapping[Any, Any] | pd.DataFrame | pd.Series[Any]"


@dataclass(frozen=True)
class ScoringInputs:
    grades: Table
    labels: Table
    scale: Scale
    results: Sequence[ScanResult] = field(default_factory=list)

    @classmethod
    def of(
        cls, grades: Grades, labels: Labels, scale: str | Sequence[str] | None
    ) -> "ScoringInputs":
        """Unless a scale is given, it is that of the model that gave the grades, if known."""
        table, own_scale, results = _grades_table(grades)
        grade_scale = Scale.parse(scale if scale is not None else own_scale or None)
        return cls(table, _labels_table(labels), grade_scale, results)

    @property
    def paths(self) -> list[Path]:
        return [table for table in (self.grades, self.labels) if isinstance(table, Path)]

    def score(self, costs: ArrayLike | None, seed: int) -> Evaluation:
        check_seed(seed)
        cost_table = cost_matrix(costs, len(self.scale))
        predictions = {row.scan: row for row in read_predictions(self.grades, self.scale)}
        known = read_labels(self.labels, self.scale)
        joined, findings = join_labels(list(predictions), known, self.scale)
        stop_on_errors(findings)
        refused = {scan for scan, row in predictions.items() if row.grade is None}
        pairs = [
            (predictions[scan], label) for scan, label in joined.items() if scan not in refused
        ]
        left_out = [replace(one, status="skipped") for one in findings if one.scan not in refused]
        log_findings(left_out)
        if not pairs:
            raise SpectgradeError(
                f"No graded scan in {self.grades} ({first_few(list(predictions), 2)}) has a usable "
                f"label in {self.labels} ({first_few([label.scan for label in known], 2)}). "
                "Name the scans alike in both: by relative path, file name or stem."
            )
        return Evaluation.of(
            pairs,
            self.scale,
            refused=[
                Finding(scan, "refused", "It was given no grade.") for scan in sorted(refused)
            ],
            left_out=left_out,
            costs=cost_table,
            seed=seed,
        )


def _grades_table(grades: Any) -> tuple[Table, Sequence[str], list[ScanResult]]:
    if isinstance(grades, str | os.PathLike):
        return Path(grades), (), []
    if hasattr(grades, "columns"):
        return sheet_of_frame("grades", grades), grades.attrs.get("scale", ()), []
    results = list(grades) if isinstance(grades, Iterable) else [grades]
    if not results or not all(isinstance(result, ScanResult) for result in results):
        raise SpectgradeError("grades must be a table's path, one or more results, or a DataFrame.")
    columns = grade_columns(grade_count(results))
    rows = (map(grade_row(result).get, columns) for result in results)
    return sheet_of_rows("grades", columns, rows), results[0].scale, results


def _labels_table(labels: Any) -> Table:
    if isinstance(labels, str | os.PathLike):
        return Path(labels)
    if hasattr(labels, "columns"):
        return sheet_of_frame("labels", labels)
    if hasattr(labels, "to_frame"):
        return sheet_of_frame("labels", labels.rename_axis("scan").to_frame("grade"))
    if isinstance(labels, Mapping):
        return sheet_of_rows("labels", ("scan", "grade"), labels.items())
    raise SpectgradeError(
        "labels must be a table's path, a DataFrame, or a mapping from scans to grades; found "
        f"{type(labels).__name__}."
    )
