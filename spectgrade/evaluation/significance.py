"""Whether one method's scores over shared folds differ from another's by more than noise."""

import numpy as np
from scipy import stats


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    """The two-sided p-value of Nadeau and Bengio's test, for one difference per fold.

    Folds share training scans, so the variance of the mean is (1/n + n_test/n_train)·s².
    """
    variance = (1 / len(differences) + test_to_train) * differences.var(ddof=1)
    if not variance > 0:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values adjusted so that the chance of any false finding among them stays at the level."""
    order = p_values.argsort()
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[order.argsort()]
