"""Probabilities hold for one mix of grades. This moves them to another, and asks what they earn."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from spectgrade.evaluation.cases import Cases
from spectgrade.evaluation.predictions import Prediction

THRESHOLDS = np.arange(1, 20) / 20
_SIGNIFICANCE = 0.01
_LEAST_SHARE_MOVED = 0.05


def training_mix(predictions: Sequence[Prediction], n_grades: int) -> np.ndarray | None:
    """None unless every row states one and the same."""
    first, *others = {prediction.training_mix for prediction in predictions}
    usable = not others and len(first) == n_grades and all(share > 0 for share in first)
    return np.array(first) / sum(first) if usable else None


def shares_of(cases: Cases) -> np.ndarray:
    return np.bincount(cases.true, minlength=len(cases.scale)) / len(cases.true)


def mix_differs(cases: Cases, trained: np.ndarray) -> bool:
    shares, patients = shares_of(cases), len(np.unique(cases.patients))
    chance = stats.chisquare(shares * patients, trained * patients).pvalue
    return bool(chance < _SIGNIFICANCE and abs(shares - trained).sum() / 2 > _LEAST_SHARE_MOVED)


def p_abnormal_for(
    probabilities: np.ndarray, trained: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """By Bayes's rule, for scans that look the same within each grade."""
    weighted = (probabilities + 1e-12) * wanted / trained
    return weighted[:, 1:].sum(axis=1) / weighted.sum(axis=1)


def net_benefit(
    cases: Cases, trained: np.ndarray | None, prevalence: float | None
) -> np.ndarray | None:
    """Of acting on scans whose `p_abnormal` reaches each threshold (Vickers and Elkin 2006)."""
    abnormal, p_abnormal = cases.true > 0, cases.p_abnormal
    if cases.probabilities is None or p_abnormal is None or abnormal.all() or not abnormal.any():
        return None
    share = abnormal.mean() if prevalence is None else prevalence
    if trained is not None:
        wanted = np.append(1 - share, share * shares_of(cases)[1:] / abnormal.mean())
        p_abnormal = p_abnormal_for(cases.probabilities, trained, wanted)
    acted = p_abnormal[:, None] >= THRESHOLDS
    found, false_alarms = acted[abnormal].mean(axis=0), acted[~abnormal].mean(axis=0)
    return share * found - (1 - share) * false_alarms * THRESHOLDS / (1 - THRESHOLDS)
