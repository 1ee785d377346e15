"""Soft labels: a K×K matrix whose row y is the target distribution for grade y."""

from collections.abc import Callable

import numpy as np
import scipy

from spectgrade.errors import SpectgradeError, did_you_mean

# The published (a, b) for the lower half of each scale. The upper half mirrors it.
_BETA_TABLE = {
    3: [(1, 4), (4, 4)],
    4: [(1, 6), (6, 10)],
    5: [(1, 8), (6, 14), (12, 12)],
    6: [(1, 10), (7, 20), (15, 20)],
    7: [(1, 12), (7, 26), (16, 28), (24, 24)],
    8: [(1, 14), (7, 31), (17, 37), (27, 35)],
    9: [(1, 16), (8, 40), (18, 47), (30, 47), (40, 40)],
    10: [(1, 18), (8, 45), (19, 57), (32, 59), (45, 55)],
    11: [(1, 21), (8, 51), (20, 68), (34, 73), (48, 69), (60, 60)],
    12: [(1, 23), (8, 56), (20, 76), (35, 85), (51, 85), (65, 77)],
    13: [(1, 25), (8, 61), (20, 84), (36, 98), (53, 100), (70, 95), (84, 84)],
}


def _beta(ranks: np.ndarray) -> np.ndarray:
    n = len(ranks)
    if half := _BETA_TABLE.get(n):
        a, b = np.array(half + [pair[::-1] for pair in reversed(half[: n // 2])]).T
    else:  # The mean at the bin's centre, and a standard deviation of half a bin.
        mean, total = (2 * ranks + 1) / (2 * n), (2 * ranks + 1) * (2 * n - 2 * ranks - 1) - 1
        a, b = mean * total, (1 - mean) * total
    return np.diff(scipy.special.betainc(a[:, None], b[:, None], np.linspace(0, 1, n + 1)))


def _triangular(ranks: np.ndarray, alpha: float) -> np.ndarray:
    if not 0 < alpha <= 2 / 9:
        raise SpectgradeError(f"alpha must be above 0 and at most 2/9; found {alpha}.")
    n = len(ranks)
    matrix = alpha * (np.eye(n, k=1) + np.eye(n, k=-1))
    c = (1 - 2 * alpha) * (2 * alpha - np.sqrt(2 * alpha)) * np.array([1, ((n - 1) / n) ** 2])
    matrix[0, 1], matrix[-1, -2] = ((1 - np.sqrt(1 - 4 * c)) / 2) ** 2
    return matrix + np.diag(1 - matrix.sum(axis=1))


def soft_label_matrix(kind: str, n_grades: int, *, power: float, alpha: float) -> np.ndarray:
    ranks = np.arange(n_grades)
    true = ranks[:, None]
    kinds: dict[str, Callable[[], np.ndarray]] = {
        "uniform": lambda: np.ones((n_grades, n_grades)),
        # With the rate y + ½ the single peak is at y; with y + 1 it would tie with y + 1.
        "poisson": lambda: scipy.stats.poisson.pmf(ranks, true + 0.5),
        "binomial": lambda: scipy.stats.binom.pmf(ranks, ranks[-1], 0.1 + 0.8 * true / ranks[-1]),
        "exponential": lambda: np.exp(-(abs(ranks - true) ** float(power))),
        "beta": lambda: _beta(ranks),
        "triangular": lambda: _triangular(ranks, alpha),
    }
    if kind not in kinds:
        raise SpectgradeError(f"Unknown soft labels '{kind}'. {did_you_mean(kind, kinds)}")
    masses = kinds[kind]()
    return masses / masses.sum(axis=1, keepdims=True)
