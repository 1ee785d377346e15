"""From probabilities to a grade and an interval of grades."""

import numpy as np


def least_amae_grade(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The median of p_k / π_k, which minimises the expected AMAE where grades have shares π."""
    cumulative = (probabilities / shares).cumsum(axis=-1)
    return (cumulative < cumulative[..., -1:] / 2).sum(axis=-1)


def conformal_floors(probabilities: np.ndarray, true: np.ndarray, coverage: float) -> np.ndarray:
    """Per grade, the probability that at least `coverage` of its future cases will reach.

    A grade with too few cases to promise that gets 0, and so is never ruled out.
    """
    floors = np.zeros(probabilities.shape[1])
    for grade in range(len(floors)):
        own = np.sort(probabilities[true == grade, grade])
        if allowed_misses := int((1 - coverage) * (len(own) + 1) + 1e-9):
            floors[grade] = own[allowed_misses - 1]
    return floors


def grade_interval(probabilities: np.ndarray, floors: np.ndarray, grade: int) -> tuple[int, int]:
    """The shortest run of grades that holds `grade` and every grade that reaches its floor."""
    plausible = [grade, *np.flatnonzero(probabilities >= floors).tolist()]
    return min(plausible), max(plausible)
