"""How far a synthetic sample moves toward the adjacent class."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from spectgrade.errors import SpectgradeError, did_you_mean

Quantiles = tuple[tuple[float, float], tuple[float, float]]
"""Two pairs (x, P(δ < x))."""

Frontier = Callable[[np.random.Generator, int], np.ndarray]

DEFAULT_QUANTILES: Quantiles = ((0.5, 0.75), (0.75, 0.9))


def beta_from_quantiles(quantiles: Quantiles) -> tuple[float, float]:
    """The parameters (a, b) of the beta distribution with the two given quantiles."""
    (x1, p1), (x2, p2) = sorted(quantiles)
    if not (0 < x1 < x2 < 1 and 0 < p1 < p2 < 1):
        raise SpectgradeError(
            "The quantiles must be two pairs (x, P(δ < x)) between 0 and 1 that rise together, "
            f"such as {DEFAULT_QUANTILES}; found {quantiles}."
        )

    def b_for(a: float) -> float:
        return special.btdtrib(a, p1, x1)

    def miss(log_a: float) -> float:
        return special.betainc(np.exp(log_a), b_for(np.exp(log_a)), x2) - p2

    try:
        a = float(np.exp(optimize.brentq(miss, -12, 14)))
    except ValueError:
        raise SpectgradeError(f"The quantiles {quantiles} are too extreme to solve.") from None
    return a, float(b_for(a))


def _beta(quantiles: Quantiles) -> Frontier:
    a, b = beta_from_quantiles(quantiles)
    return lambda rng, count: rng.beta(a, b, count)


def _gamma(quantiles: Quantiles) -> Frontier:
    # One draw in a hundred exceeds 1, which would overshoot the neighbour.
    return lambda rng, count: rng.gamma(2, 0.15, count).clip(max=1)


_FRONTIERS = {"beta": _beta, "gamma": _gamma}


def frontier_distribution(name: str, quantiles: Quantiles = DEFAULT_QUANTILES) -> Frontier:
    if name not in _FRONTIERS:
        raise SpectgradeError(f"Unknown frontier '{name}'. {did_you_mean(name, _FRONTIERS)}")
    return _FRONTIERS[name](quantiles)
