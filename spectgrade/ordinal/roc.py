"""ROC curves, and the volume under the ROC surface."""

from dataclasses import dataclass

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
        """The best sensitivity of any threshold that stays within each false-positive rate."""
        within = np.searchsorted(self.false_positive_rate, false_positive_rates + 1e-12, "right")
        return self.true_positive_rate[within - 1]


@np.errstate(invalid="ignore")
def roc_curve(positive: np.ndarray, scores: np.ndarray) -> RocCurve:
    # scikit-learn's gives the same curve, but its input checks cost too much in a bootstrap.
    levels, level_of = np.unique(-scores, return_inverse=True)
    false, true = (
        np.append(0, np.bincount(level_of[side], minlength=len(levels)).cumsum())
        for side in (~positive, positive)
    )
    return RocCurve(np.append(np.inf, -levels), false / false[-1], true / true[-1])


def volume_under_surface(true: np.ndarray, scores: np.ndarray, n_grades: int) -> float:
    """The share of tuples, one case per grade, whose scores rise strictly. Chance is 1/K!."""
    by_grade = [np.sort(scores[true == grade]) for grade in range(n_grades)]
    if not all(map(len, by_grade)):
        return np.nan
    lower = by_grade[0]
    rising = np.full(len(lower), 1 / len(lower))
    for upper in by_grade[1:]:
        rising = np.append(0, rising.cumsum())[np.searchsorted(lower, upper)] / len(upper)
        lower = upper
    return float(rising.sum())


def expected_grade(probabilities: np.ndarray) -> np.ndarray:
    return probabilities @ np.arange(probabilities.shape[-1])
