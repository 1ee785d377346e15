"""`spectgrade evaluate`."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from spectgrade.cohort.labels import Label
from spectgrade.config import Preprocessing
from spectgrade.evaluation.metrics_file import Metrics
from spectgrade.evaluation.summary import Evaluation
from spectgrade.measurement.pipeline import load, uptake_at
from spectgrade.measurement.scan import Request, Scan
from spectgrade.readers.sources import as_source
from spectgrade.reports.evaluation_files import EVALUATION_FILES, evaluation_files, write_evaluation
from spectgrade.reports.gallery import worst_errors
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.workflows.scoring_inputs import Grades, Labels, ScoringInputs

log = logging.getLogger(__name__)


def evaluate(
    grades: Grades,
    labels: Labels,
    out: StrPath | None = None,
    *,
    scale: str | Sequence[str] | None = None,
    score: str | Sequence[str] = (),
    prevalence: float | None = None,
    costs: ArrayLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Metrics:
    """Score grades against labels and return the metrics. With `out`, write plots and a report.

    Args:
        grades: Results, or a file or DataFrame with `scan` and `grade`, and for ROC curves `p_0`,
            `p_1`, ... To compare graders, a list of such, or a mapping from their names.
        labels: A label table as a file or a DataFrame, or a mapping from scans to grades.
        scale: The grades' names from normal upward, if the results do not carry them and they are
            not the usual four.
        score: Columns of plain numbers to compare as well. "-name" says that lower is worse.
        prevalence: The share of abnormal scans for the predictive values. By default, the labels'.
        costs: `costs[i][j]` is the cost of calling grade i grade j, for `mean_cost`.
        seed: For the bootstrap.

    >>> results = spectgrade.grade("model", "scans")
    >>> spectgrade.evaluate(results, pd.read_csv("scans/labels.csv"))["n_per_class"]
    [12, 5, 5, 6]
    """
    inputs = ScoringInputs.of(grades, labels, scale)
    columns = [score] if isinstance(score, str) else list(score)

    def scored() -> Evaluation:
        evaluation = inputs.score(costs, seed, columns, prevalence)
        if not evaluation.scores.rocs:
            log.warning("No ROC curves: they need p_0, p_1, ... and labels of at least two grades.")
        for grader in evaluation.graders:
            if not grader.cases.has_grades and grader.scores.metrics["auc_per_cut"][0] < 0.5:
                log.warning(
                    "%s runs the wrong way. A - before a column says that lower is worse.",
                    grader.name,
                )
        return evaluation

    if out is None:
        return scored().metrics()
    with OutputFolder(
        out, "evaluate", EVALUATION_FILES, overwrite=overwrite, inputs=inputs.paths
    ) as folder:
        evaluation = scored()
        metrics = evaluation.metrics()
        folder.begin(metrics, evaluation_files(evaluation))
        gallery = worst_errors(evaluation, partial(_uptake_beside_labels, inputs))
        write_evaluation(folder.path, evaluation, gallery)
        folder.finish()
    return metrics


def _uptake_beside_labels(inputs: ScoringInputs, scan: str, label: Label) -> np.ndarray | None:
    """The scan, if the label table lies in its data folder. A result knows its pose already."""
    if not isinstance(inputs.labels, Path):
        return None
    places = (inputs.labels.parent / name for name in (scan, label.scan))
    path = next(filter(os.path.isfile, places), None)  # Path.is_file raises on overlong names.
    if path is None:
        return None
    request = Request(as_source(path))
    if pose := next((result.pose for result in inputs.results if result.scan == scan), None):
        return uptake_at(np.array(pose), request, Preprocessing())
    loaded = load(request, Preprocessing())
    return loaded.uptake if isinstance(loaded, Scan) else None
