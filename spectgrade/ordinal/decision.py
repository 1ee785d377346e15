"""From probabilities to a grade and an interval of grades."""

from collections.abc import Sequence

import numpy as np

from spectgrade.ordinal.metrics import cost_matrix


def decision_costs(rule: str, shares: np.ndarray, costs: Sequence[Sequence[float]]) -> np.ndarray:
    """The cost, under a rule, of giving each grade (column) to each true grade (row).

    AMAE weighs an error by 1/π of the true grade, so its best grade is the median of p_k / π_k.
    """
    if rule in ("amae", "sensitivity"):
        return cost_matrix(None, len(shares)) / shares[:, None]
    if rule == "most-probable":
        return 1 - np.eye(len(shares))
    return cost_matrix(costs, len(shares))


def prior_offsets(shares: np.ndarray, *, rebalanced: bool) -> np.ndarray:
    """What to add to log-probabilities to bring back the mix of grades that rebalancing hid."""
    return np.log(shares) if rebalanced else np.zeros(len(shares))


def least_cost_grade(probabilities: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return (probabilities @ costs).argmin(axis=-1)


def doubt(p_abnormal: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """The probability that the normal-or-abnormal call is wrong."""
    return np.where(grades == 0, p_abnormal, 1 - p_abnormal)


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


def grade_interval(
    probabilities: np.ndarray, floors: np.ndarray, grade: int, coverage: float
) -> tuple[int, int]:
    """The shortest run of grades that holds `grade` and every grade that reaches its floor.

    A common grade's floor can be near 1, so one likelier than 1 - coverage is kept as well.
    """
    plausible = [grade, *np.flatnonzero(probabilities >= floors.clip(max=1 - coverage)).tolist()]
    return min(plausible), max(plausible)
