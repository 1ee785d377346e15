"""The threshold on `p_abnormal` that gives a wanted sensitivity, from out-of-fold scans alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from spectgrade.errors import SpectgradeError


def of_abnormal_patients(
    p_abnormal: np.ndarray, ranks: np.ndarray, patients: np.ndarray
) -> list[float]:
    """One scan of each, so that the values are independent, in rising order."""
    rows = np.flatnonzero(ranks > 0)
    _, first = np.unique(patients[rows], return_index=True)
    return np.sort(p_abnormal[rows[first]]).tolist()


@dataclass(frozen=True)
class OperatingPoint:
    """The k-th lowest of n values, which new ones reach with a share that is Beta(n + 1 - k, k)."""

    threshold: float
    k: int
    n: int

    @classmethod
    def of(cls, abnormal: Sequence[float], sensitivity: float) -> "OperatingPoint":
        if not abnormal:
            raise SpectgradeError(
                "grading.rule=sensitivity needs out-of-fold abnormal scans, and this model has "
                "none. Adapt it on graded scans, or train one."
            )
        k = int(np.clip(round((1 - sensitivity) * (len(abnormal) + 1)), 1, len(abnormal)))
        return cls(abnormal[k - 1], k, len(abnormal))

    @property
    def sensitivity(self) -> float:
        return 1 - self.k / (self.n + 1)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = scipy.special.betaincinv(self.n + 1 - self.k, self.k, [0.025, 0.975])
        return low, high

    def __str__(self) -> str:
        low, high = self.limits
        return (
            f"Abnormal from a probability of {self.threshold:.3g}, for a sensitivity of "
            f"{self.sensitivity:.0%} (95% interval {low:.0%} to {high:.0%}, from {self.n} "
            "out-of-fold abnormal patients)."
        )
