"""Every metric and ROC curve of a set of cases, with intervals."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from spectgrade.evaluation.bootstrap import Cases, limits, times_drawn
from spectgrade.evaluation.probabilities import reliability
from spectgrade.ordinal.metrics import (
    amae,
    confusion_matrix,
    metrics_of_confusion,
    ranked_probability_errors,
)
from spectgrade.ordinal.roc import RocCurve, SortedScores, Surface, expected_grade

BAND_RATES = np.linspace(0, 1, 201)
"""The false-positive rates at which confidence bands are given."""

_Z = 1.959964

Interval = list[float] | None


@dataclass(frozen=True)
class Roc:
    """One yes-or-no question: is it grade `rank` ("class"), or is it above `rank` ("cut")?"""

    kind: Literal["class", "cut"]
    rank: int
    positives: int
    curve: RocCurve
    auc_limits: np.ndarray
    band: np.ndarray
    operating_point: tuple[float, float] | None
    """The false- and true-positive rates of the grades actually given."""


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, Any]
    intervals: dict[str, np.ndarray]
    confusion: np.ndarray
    rocs: list[Roc]
    resampled: dict[str, np.ndarray]
    """Each metric in each replicate. Graders that are scored with one seed get the same ones."""


def score(cases: Cases, costs: np.ndarray, rng: np.random.Generator) -> Scores:
    measure = _Measurer(cases, costs)
    metrics, curves = measure(np.ones(len(cases.true)))
    replicates, sensitivities = [], []
    for weights in times_drawn(cases, rng):
        their_metrics, their_curves = measure(weights.astype(float))
        replicates.append(their_metrics)
        sensitivities.append([curve.sensitivity_at(BAND_RATES) for curve in their_curves.values()])
    resampled = {name: np.array([other[name] for other in replicates]) for name in metrics}
    intervals = {name: limits(values) for name, values in resampled.items()}
    n_grades = len(cases.scale)
    truth, calls = (
        _answers(np.eye(n_grades, dtype=bool)[y]) for y in (cases.true, cases.predicted)
    )
    auc_limits = [*intervals["auc_per_class"], *intervals["auc_per_cut"]]
    rocs = []
    for (question, curve), band in zip(
        curves.items(), limits(sensitivities) if curves else (), strict=True
    ):
        if np.isfinite(curve.auc):
            positive, called = truth[question], calls[question]
            point = called[~positive].mean(), called[positive].mean()
            rocs.append(
                Roc(
                    kind="class" if question < n_grades else "cut",
                    rank=question % n_grades,
                    positives=int(positive.sum()),
                    curve=curve,
                    auc_limits=auc_limits[question],
                    band=band,
                    operating_point=point if cases.has_grades else None,
                )
            )
    confusion = confusion_matrix(cases.true, cases.predicted.clip(0), n_grades)
    return Scores(metrics, intervals, confusion, rocs, resampled)


def score_briefly(cases: Cases, rng: np.random.Generator) -> dict[str, Any]:
    """Compute a few metrics with their intervals, for a subgroup."""
    n_grades, distances = len(cases.scale), abs(cases.true - cases.predicted)

    def measure(weights: np.ndarray) -> list[float]:
        confusion = confusion_matrix(cases.true, cases.predicted, n_grades, weights)
        total = confusion.sum()
        return [amae(confusion), weights @ distances / total, confusion.trace() / total]

    names = ("amae", "mae", "accuracy")
    intervals = limits([measure(weights) for weights in times_drawn(cases, rng)])
    values, spans = abnormal_against_normal(cases, None)
    rates = ("sensitivity", "specificity")
    return {
        **dict(zip(names, measure(np.ones(len(distances))), strict=True)),
        **{name: values[name] for name in rates},
        "n_per_class": np.bincount(cases.true, minlength=n_grades),
        "intervals": dict(zip(names, intervals, strict=True))
        | {name: spans[name] for name in rates},
    }


def _answers(per_grade: np.ndarray) -> np.ndarray:
    """Turn a column per grade into a row per question: each class, then each cut."""
    from_the_top = np.fliplr(per_grade).cumsum(axis=1, dtype=per_grade.dtype)
    at_least = np.fliplr(from_the_top)
    return np.hstack([per_grade, at_least[:, 1:]]).T


class _Measurer:
    """Every metric, and the curve of each question that can be answered, for weighted cases."""

    def __init__(self, cases: Cases, costs: np.ndarray) -> None:
        self._cases, self._costs, n_grades = cases, costs, len(cases.scale)
        scores: dict[int, np.ndarray] = {}
        severity = cases.severity
        if cases.probabilities is not None:
            scores, severity = (
                dict(enumerate(_answers(cases.probabilities))),
                expected_grade(cases.probabilities),
            )
            self._errors = ranked_probability_errors(cases.true, cases.probabilities)
        elif severity is not None:  # One score ranks the ends and the cuts, but no inner grade.
            scores = {0: -severity} | dict.fromkeys(range(n_grades - 1, 2 * n_grades - 1), severity)
        truth = _answers(np.eye(n_grades, dtype=bool)[cases.true])
        self._sorted_scores = {at: SortedScores(truth[at], values) for at, values in scores.items()}
        self._surface = None if severity is None else Surface(cases.true, severity, n_grades)
        self._p_abnormal = cases.p_abnormal

    def __call__(self, weights: np.ndarray) -> tuple[dict[str, Any], dict[int, RocCurve]]:
        cases, n_grades = self._cases, len(self._cases.scale)
        metrics: dict[str, Any] = {}
        if cases.has_grades:
            confusion = confusion_matrix(cases.true, cases.predicted, n_grades, weights)
            metrics = metrics_of_confusion(confusion, self._costs)
        curves = {question: one.curve(weights) for question, one in self._sorted_scores.items()}
        aucs = np.full(2 * n_grades - 1, np.nan)
        aucs[list(curves)] = [curve.auc for curve in curves.values()]
        metrics |= {"auc_per_class": aucs[:n_grades], "auc_per_cut": aucs[n_grades:]}
        metrics["vus"] = self._surface.volume(weights) if self._surface else np.nan
        metrics["rps"] = metrics["calibration_error"] = np.nan
        if self._p_abnormal is not None:
            metrics["rps"] = np.average(self._errors, weights=weights)
            metrics["calibration_error"] = reliability(
                self._p_abnormal, cases.true > 0, weights
            ).error
        return metrics, curves


@dataclass(frozen=True)
class _Rate:
    share: float
    n: float
    """The effective sample size: so many independent scans would tell as much."""

    @classmethod
    def of(cls, hits: np.ndarray, patients: np.ndarray) -> "_Rate":
        if not len(hits):
            return cls(np.nan, np.nan)
        share, own = hits.mean(), np.unique(patients, return_inverse=True)[1]
        variance = (np.bincount(own, hits - share) ** 2).sum() / len(hits) ** 2
        n = share * (1 - share) / variance if variance > 1e-20 else own.max() + 1
        return cls(float(share), float(min(n, len(hits))))

    @property
    def wilson(self) -> np.ndarray:
        spread = _Z * np.sqrt(self.share * (1 - self.share) / self.n + (_Z / self.n / 2) ** 2)
        middle = self.share + _Z**2 / self.n / 2
        return ((middle + np.array([-spread, spread])) / (1 + _Z**2 / self.n)).clip(0, 1)

    @property
    def opposite(self) -> "_Rate":
        return _Rate(1 - self.share, self.n)


@np.errstate(divide="ignore", invalid="ignore")
def _quotient(above: _Rate, below: _Rate) -> np.ndarray:
    """Return a likelihood ratio and its limits, by the log method (Simel et al. 1991)."""
    shares, n = np.array([(rate.share, rate.n) for rate in (above, below)]).T
    value, counts = shares[0] / shares[1], shares * n
    if (shares % 1 == 0).any():  # Haldane's correction, for an empty cell.
        counts, n = counts + 0.5, n + 1
    middle = np.log(counts[0] / n[0] / (counts[1] / n[1]))
    low, high = np.exp(middle + _Z * np.sqrt((1 / counts - 1 / n).sum()) * np.array([-1, 1]))
    return np.array([value, np.minimum(low, value), np.maximum(high, value)])


@np.errstate(divide="ignore", invalid="ignore")
def abnormal_against_normal(
    cases: Cases, prevalence: float | None
) -> tuple[dict[str, float], dict[str, Interval]]:
    """Compute a clinic's rates, with predictive values (Mercaldo et al. 2007) at `prevalence`.

    The intervals are not the bootstrap's, which claims certainty whenever a sample has no error.
    """
    abnormal, called = cases.true > 0, cases.predicted > 0
    found = _Rate.of(called[abnormal], cases.patients[abnormal])
    cleared = _Rate.of(~called[~abnormal], cases.patients[~abnormal])
    prevalence = float(abnormal.mean()) if prevalence is None else prevalence
    positive, negative = _quotient(found, cleared.opposite), _quotient(found.opposite, cleared)
    rows = {
        "sensitivity": np.append(found.share, found.wilson),
        "specificity": np.append(cleared.share, cleared.wilson),
        "ppv": special.expit(special.logit(prevalence) + np.log(positive)),
        "npv": special.expit(-special.logit(prevalence) - np.log(negative))[[0, 2, 1]],
        "lr_positive": positive,
        "lr_negative": negative,
    }
    values = {name: float(row[0]) for name, row in rows.items()}
    spans = {
        name: row[1:].tolist() if np.isfinite(row).all() else None for name, row in rows.items()
    }
    return values | {"prevalence": prevalence}, spans
