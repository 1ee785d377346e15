"""Whether a grader's probabilities mean what they say, also under other class priors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from spectgrade.evaluation.bootstrap import Cases
from spectgrade.evaluation.predictions import Prediction
from spectgrade.ordinal.decision import doubt

_BINS = 10

THRESHOLDS = np.arange(1, 20) / 20
_SIGNIFICANCE = 0.01
_LEAST_SHARE_MOVED = 0.05


@dataclass(frozen=True)
class Reliability:
    """The stated and the observed share of abnormal scans, per bin of `p_abnormal`."""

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
    bins = _bins(p_abnormal)
    counts, predicted, observed = (
        np.bincount(bins, weights * values, _BINS) for values in (1, p_abnormal, abnormal)
    )
    used = counts > 0
    return Reliability(predicted[used] / counts[used], observed[used] / counts[used], counts[used])


def calibration_errors(
    p_abnormal: np.ndarray, abnormal: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute `Reliability.error` for each row of weights."""
    misses = np.eye(_BINS)[_bins(p_abnormal)] * (p_abnormal - abnormal)[:, None]
    return abs(weights @ misses).sum(axis=1) / weights.sum(axis=1)


def _bins(p_abnormal: np.ndarray) -> np.ndarray:
    return (p_abnormal * _BINS).astype(int).clip(0, _BINS - 1)


def error_after_review(
    true: np.ndarray, predicted: np.ndarray, p_abnormal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Send scans to review by doubt. Return the shares sent, and of wrong calls left."""
    wrong = ((true > 0) != (predicted > 0))[doubt(p_abnormal, predicted).argsort(kind="stable")]
    kept = np.arange(1, len(wrong) + 1)
    return (1 - kept / len(wrong))[::-1], (wrong.cumsum() / kept)[::-1]


def training_priors(predictions: Sequence[Prediction], n_grades: int) -> np.ndarray | None:
    """Return the class priors that the probabilities assume, if every row states the same."""
    first, *others = {prediction.training_mix for prediction in predictions}
    usable = not others and len(first) == n_grades and all(share > 0 for share in first)
    return np.array(first) / sum(first) if usable else None


def class_priors_of(cases: Cases) -> np.ndarray:
    return np.bincount(cases.true, minlength=len(cases.scale)) / len(cases.true)


def priors_differ(cases: Cases, trained: np.ndarray) -> bool:
    shares, patients = class_priors_of(cases), len(np.unique(cases.patients))
    chance = special.chdtrc(len(shares) - 1, patients * ((shares - trained) ** 2 / trained).sum())
    return bool(chance < _SIGNIFICANCE and abs(shares - trained).sum() / 2 > _LEAST_SHARE_MOVED)


def p_abnormal_for(
    probabilities: np.ndarray, trained: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Move `p_abnormal` from the `trained` class priors to the `wanted`, by Bayes's rule."""
    weighted = (probabilities + 1e-12) * wanted / trained
    return weighted[:, 1:].sum(axis=1) / weighted.sum(axis=1)


def net_benefit(cases: Cases, prevalence: float | None) -> np.ndarray | None:
    """Compute the net benefit of acting at each threshold (Vickers and Elkin 2006)."""
    abnormal, p_abnormal = cases.true > 0, cases.p_abnormal
    if p_abnormal is None or abnormal.all() or not abnormal.any():
        return None
    share = abnormal.mean() if prevalence is None else prevalence
    acted = p_abnormal[:, None] >= THRESHOLDS
    found, false_alarms = acted[abnormal].mean(axis=0), acted[~abnormal].mean(axis=0)
    return share * found - (1 - share) * false_alarms * THRESHOLDS / (1 - THRESHOLDS)
