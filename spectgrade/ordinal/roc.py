"""ROC curves, and the volume under the ROC surface."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class RocCurve:
    """Rates of calling positive at or above each threshold. NaN if either side has no case."""

    thresholds: np.ndarray
    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    def sensitivity_at(self, false_positive_rates: np.ndarray) -> np.ndarray:
        """Find the best sensitivity of any threshold within each false-positive rate."""
        within = np.searchsorted(self.false_positive_rate, false_positive_rates + 1e-12, "right")
        return self.true_positive_rate[within - 1]


class SortedScores:
    """Cases sorted once, so that each of a bootstrap's curves costs no sorting."""

    def __init__(self, positive: np.ndarray, scores: np.ndarray) -> None:
        distinct, place_of = np.unique(-scores, return_inverse=True)
        self._thresholds = np.append(np.inf, -distinct)
        self._slots = 1 + place_of + len(self._thresholds) * positive

    @np.errstate(invalid="ignore")
    def curve(self, weights: np.ndarray | None = None) -> RocCurve:
        counts = np.bincount(self._slots, weights, 2 * len(self._thresholds))
        false, true = counts.reshape(2, -1).cumsum(axis=1)
        return RocCurve(self._thresholds, false / false[-1], true / true[-1])


def roc_curve(positive: np.ndarray, scores: np.ndarray) -> RocCurve:
    return SortedScores(positive, scores).curve()


class Surface:
    """The ROC surface, likewise sorted once."""

    def __init__(self, true: np.ndarray, scores: np.ndarray, n_grades: int) -> None:
        order = scores.argsort(kind="stable")
        self._rows = [order[true[order] == grade] for grade in range(n_grades)]
        self._lower = [np.searchsorted(scores[a], scores[b]) for a, b in pairwise(self._rows)]

    @np.errstate(invalid="ignore")
    def volume(self, weights: np.ndarray) -> float:
        """Return the share of tuples, a case per grade, whose scores rise. Chance is 1/K!."""
        if not all(map(len, self._rows)):
            return np.nan
        rising, *shares = (weights[rows] / weights[rows].sum() for rows in self._rows)
        for lower, share in zip(self._lower, shares, strict=True):
            rising = np.append(0, rising.cumsum())[lower] * share
        return float(rising.sum())


def expected_grade(probabilities: np.ndarray) -> np.ndarray:
    return probabilities @ np.arange(probabilities.shape[-1])
