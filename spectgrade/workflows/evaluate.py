"""`spectgrade evaluate`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from spectgrade.cohort.findings import Finding, log_findings, stop_on_errors
from spectgrade.cohort.joining import join_labels
from spectgrade.cohort.labels import Label, read_labels
from spectgrade.errors import SpectgradeError, first_few
from spectgrade.evaluation.predictions import read_predictions
from spectgrade.evaluation.summary import Evaluation
from spectgrade.imaging.discovery import ScanFile, find_scans
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.reports.evaluation_files import EVALUATION_FILES, write_evaluation
from spectgrade.reports.gallery import worst_errors
from spectgrade.scale import Scale
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import check_seed

log = logging.getLogger(__name__)


def evaluate(
    grades: StrPath,
    labels: StrPath,
    out: StrPath | None = None,
    *,
    scale: str | Sequence[str] | None = None,
    costs: ArrayLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score grades against labels and return the metrics. With `out`, write plots and a report.

    Args:
        grades: A table with `scan` and `grade`, and for ROC curves `p_0`, `p_1`, ...
        labels: A label table.
        scale: The grades' names from normal upward, unless they are the usual four.
        costs: `costs[i][j]` is the cost of calling grade i grade j, for `mean_cost`.
        seed: For the bootstrap.
    """
    check_seed(seed)
    grade_scale = Scale.parse(scale)
    cost_table = cost_matrix(costs, len(grade_scale))
    folder = (
        None if out is None else OutputFolder(Path(out), "evaluate", EVALUATION_FILES, overwrite)
    )
    if folder:
        folder.check(inputs=[Path(grades), Path(labels)])
    predictions = {row.scan: row for row in read_predictions(Path(grades), grade_scale)}
    known = read_labels(Path(labels), grade_scale)
    joined, findings = join_labels(list(predictions), known, grade_scale)
    stop_on_errors(findings)
    refused = {scan for scan, row in predictions.items() if row.grade is None}
    pairs = [(predictions[scan], label) for scan, label in joined.items() if scan not in refused]
    left_out = [replace(item, status="skipped") for item in findings if item.scan not in refused]
    log_findings(left_out)
    if not pairs:
        raise SpectgradeError(
            f"No graded scan in {grades} ({first_few(list(predictions), 2)}) has a usable label "
            f"in {labels} ({first_few([label.scan for label in known], 2)}). "
            "Name the scans alike in both: by relative path, file name or stem."
        )
    evaluation = Evaluation.of(
        pairs,
        grade_scale,
        refused=[Finding(scan, "refused", "It was given no grade.") for scan in sorted(refused)],
        left_out=left_out,
        costs=cost_table,
        seed=seed,
    )
    if not evaluation.scores.rocs:
        log.warning("No ROC curves: they need p_0, p_1, ... and labels of at least two grades.")
    metrics = evaluation.metrics()
    if folder:
        folder.begin(metrics)
        write_evaluation(
            folder.path, evaluation, worst_errors(evaluation, partial(_beside, Path(labels)))
        )
        folder.finish()
    return metrics


def _beside(table: Path, scan: str, label: Label) -> ScanFile | None:
    """The scan, if the label table lies in its data folder."""
    for name in (scan, label.scan):
        if os.path.isfile(table.parent / name):  # noqa: PTH113 - Path's raises on overlong names.
            return find_scans([table.parent / name]).scans[0]
    return None
