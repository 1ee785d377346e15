"""Whether the probabilities mean what they say, and whether doubt finds the errors."""

from dataclasses import dataclass

import numpy as np

from spectgrade.ordinal.decision import doubt

_BINS = 10


@dataclass(frozen=True)
class Reliability:
    """Per occupied bin of `p_abnormal`."""

    predicted: np.ndarray
    observed: np.ndarray
    counts: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(abs(self.predicted - self.observed), weights=self.counts))


def reliability(
    p_abnormal: np.ndarray, abnormal: np.ndarray, weights: np.ndarray | None = None
) -> Reliability:
    weights = np.ones(len(abnormal)) if weights is None else weights
    bins = (p_abnormal * _BINS).astype(int).clip(0, _BINS - 1)
    counts, predicted, observed = (
        np.bincount(bins, weights * values, _BINS) for values in (1, p_abnormal, abnormal)
    )
    used = counts > 0
    return Reliability(predicted[used] / counts[used], observed[used] / counts[used], counts[used])


def error_after_review(
    true: np.ndarray, predicted: np.ndarray, p_abnormal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The share sent to review, most doubtful first, and the share of wrong calls left."""
    wrong = ((true > 0) != (predicted > 0))[doubt(p_abnormal, predicted).argsort(kind="stable")]
    kept = np.arange(1, len(wrong) + 1)
    return (1 - kept / len(wrong))[::-1], (wrong.cumsum() / kept)[::-1]
