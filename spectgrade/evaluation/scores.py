"""Every metric and ROC curve of a set of cases, with intervals."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from spectgrade.evaluation.bootstrap import limits, replicates
from spectgrade.evaluation.cases import Cases
from spectgrade.evaluation.reliability import reliability
from spectgrade.ordinal.metrics import (
    amae,
    confusion_matrix,
    metrics_of_confusion,
    ranked_probability_score,
)
from spectgrade.ordinal.roc import RocCurve, expected_grade, roc_curve, volume_under_surface

BAND_RATES = np.linspace(0, 1, 201)
"""The false-positive rates at which confidence bands are given."""


@dataclass(frozen=True)
class Roc:
    """One yes-or-no question: is it grade `rank` ("class"), or is it above `rank` ("cut")?"""

    kind: Literal["class", "cut"]
    rank: int
    positives: int
    curve: RocCurve
    auc_limits: np.ndarray
    band: np.ndarray
    operating_point: tuple[float, float]
    """The false- and true-positive rates of the grades actually given."""


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, Any]
    intervals: dict[str, np.ndarray]
    confusion: np.ndarray
    rocs: list[Roc]


def score(cases: Cases, costs: np.ndarray, rng: np.random.Generator) -> Scores:
    metrics, curves = _measure(cases, costs)
    resampled, sensitivities = [], []
    for replicate in replicates(cases, rng):
        their_metrics, their_curves = _measure(replicate, costs)
        resampled.append(their_metrics)
        sensitivities.append([curve.sensitivity_at(BAND_RATES) for curve in their_curves])
    intervals = {name: limits([other[name] for other in resampled]) for name in metrics}
    n_grades = len(cases.scale)
    truth, calls = (
        _answers(np.eye(n_grades, dtype=bool)[y]) for y in (cases.true, cases.predicted)
    )
    auc_limits = [*intervals["auc_per_class"], *intervals["auc_per_cut"]]
    bands = limits(sensitivities) if curves else np.empty(0)
    rocs = [
        Roc(
            kind="class" if question < n_grades else "cut",
            rank=question % n_grades,
            positives=int(truth[question].sum()),
            curve=curve,
            auc_limits=auc_limits[question],
            band=bands[question],
            operating_point=(
                calls[question, ~truth[question]].mean(),
                calls[question, truth[question]].mean(),
            ),
        )
        for question, curve in enumerate(curves)
        if np.isfinite(curve.auc)
    ]
    return Scores(metrics, intervals, confusion_matrix(cases.true, cases.predicted, n_grades), rocs)


def score_briefly(cases: Cases, rng: np.random.Generator) -> dict[str, Any]:
    """A few metrics with their intervals, for a subgroup."""
    n_grades = len(cases.scale)

    def measure(some: Cases) -> list[float]:
        distances = abs(some.true - some.predicted)
        confusion = confusion_matrix(some.true, some.predicted, n_grades)
        return [amae(confusion), distances.mean(), np.mean(distances == 0)]

    names = ("amae", "mae", "accuracy")
    intervals = limits([measure(replicate) for replicate in replicates(cases, rng)])
    return dict(zip(names, measure(cases), strict=True)) | {
        "n_per_class": np.bincount(cases.true, minlength=n_grades),
        "intervals": dict(zip(names, intervals, strict=True)),
    }


def _answers(per_grade: np.ndarray) -> np.ndarray:
    """From a column per grade to a row per question: each class, then each cut."""
    from_the_top = np.fliplr(per_grade).cumsum(axis=1, dtype=per_grade.dtype)
    at_least = np.fliplr(from_the_top)
    return np.hstack([per_grade, at_least[:, 1:]]).T


def _measure(cases: Cases, costs: np.ndarray) -> tuple[dict[str, Any], list[RocCurve]]:
    n_grades, probabilities = len(cases.scale), cases.probabilities
    metrics = metrics_of_confusion(confusion_matrix(cases.true, cases.predicted, n_grades), costs)
    curves, aucs, rps, vus = [], np.full(2 * n_grades - 1, np.nan), np.nan, np.nan
    if probabilities is not None:
        truth = _answers(np.eye(n_grades, dtype=bool)[cases.true])
        curves = list(map(roc_curve, truth, _answers(probabilities)))
        aucs = np.array([curve.auc for curve in curves])
        rps = ranked_probability_score(cases.true, probabilities)
        vus = volume_under_surface(cases.true, expected_grade(probabilities), n_grades)
    ranking = {"auc_per_class": aucs[:n_grades], "auc_per_cut": aucs[n_grades:], "vus": vus}
    p_abnormal = cases.p_abnormal
    miscalibration = np.nan if p_abnormal is None else reliability(p_abnormal, cases.true > 0).error
    return metrics | ranking | {"rps": rps, "calibration_error": miscalibration}, curves
