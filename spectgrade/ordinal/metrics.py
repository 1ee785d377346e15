"""Ordinal metrics. Each is told the number of grades, so an absent one never shrinks a distance."""

from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from spectgrade.errors import SpectgradeError

_CELLS = (-2, -1)


class OrdinalMetrics(TypedDict):
    amae: float
    mmae: float
    mae: float
    mae_per_class: np.ndarray
    accuracy: float
    one_off_accuracy: float
    sensitivity_per_class: np.ndarray
    specificity_per_class: np.ndarray
    minimum_sensitivity: float
    geometric_mean_sensitivity: float
    extreme_grade_sensitivity: float
    kappa_linear: float
    kappa_quadratic: float
    kendall_tau_b: float
    spearman: float
    mean_cost: float
    confusion: np.ndarray


def ordinal_metrics(
    true: ArrayLike, predicted: ArrayLike, *, n_grades: int, costs: ArrayLike | None = None
) -> OrdinalMetrics:
    """AMAE, MMAE, kappa and the other scores of predicted ranks 0 to `n_grades` - 1.

    Grades with no true case are left out of averages over grades, and undefined values are NaN.
    `costs[i][j]` is the cost of calling grade i grade j, and defaults to |i - j|.

    >>> print(spectgrade.ordinal_metrics([0, 0, 0, 2], [0, 0, 0, 1], n_grades=3)["amae"])
    0.5
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.ndim != 1 or true.shape != predicted.shape or not true.size:
        raise SpectgradeError(
            f"Expected two equally long lists of ranks; found the shapes {true.shape} "
            f"and {predicted.shape}."
        )
    if (outside := np.setdiff1d([true, predicted], np.arange(n_grades))).size:
        raise SpectgradeError(f"Ranks must be from 0 to {n_grades - 1}; found {outside[0]}.")
    confusion = confusion_matrix(true.astype(int), predicted.astype(int), n_grades)
    metrics = metrics_of_confusion(confusion, cost_matrix(costs, n_grades))
    return cast(OrdinalMetrics, metrics | {"confusion": confusion})


def confusion_matrix(
    true: np.ndarray, predicted: np.ndarray, n_grades: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the cases, with a row per true grade and a column per predicted grade.

    With a row of `weights` for each replicate, it gives a stack of such matrices.
    """
    cells = true * n_grades + predicted
    if weights is None:
        return np.bincount(cells, minlength=n_grades**2).reshape(n_grades, n_grades)
    return (weights @ np.eye(n_grades**2)[cells]).reshape(*weights.shape[:-1], n_grades, n_grades)


def cost_matrix(costs: ArrayLike | None, n_grades: int) -> np.ndarray:
    if costs is None:
        return _distances(n_grades)
    problem = SpectgradeError(
        f"The costs must be {n_grades} rows (true grade) of {n_grades} finite numbers "
        f"(grade given); found {costs}."
    )
    try:
        matrix = np.asarray(costs, float)
    except ValueError:
        raise problem from None
    if matrix.shape != (n_grades, n_grades) or not np.isfinite(matrix).all():
        raise problem
    return matrix


@np.errstate(divide="ignore", invalid="ignore")
def metrics_of_confusion(confusion: np.ndarray, costs: np.ndarray) -> dict[str, Any]:
    """Compute the metrics of a confusion matrix, or of a stack of them."""
    distances = _distances(confusion.shape[-1])
    total, hits = confusion.sum(_CELLS), confusion.diagonal(0, *_CELLS)
    per_true, per_predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    class_errors, sensitivity = errors_per_class(confusion), hits / per_true
    by_chance = per_true[..., :, None] * per_predicted[..., None, :]
    error = (confusion * distances).sum(_CELLS)
    return {
        "amae": amae(confusion),
        "mmae": np.nanmax(class_errors, axis=-1),
        "mae": error / total,
        "mae_per_class": class_errors,
        "accuracy": hits.sum(axis=-1) / total,
        "one_off_accuracy": (confusion * (distances <= 1)).sum(_CELLS) / total,
        "sensitivity_per_class": sensitivity,
        "specificity_per_class": 1 - (per_predicted - hits) / (total[..., None] - per_true),
        "minimum_sensitivity": np.nanmin(sensitivity, axis=-1),
        "geometric_mean_sensitivity": np.exp(np.nanmean(np.log(sensitivity), axis=-1)),
        "extreme_grade_sensitivity": np.sqrt(sensitivity[..., 0] * sensitivity[..., -1]),
        "kappa_linear": 1 - error * total / (distances * by_chance).sum(_CELLS),
        "kappa_quadratic": quadratic_kappa(confusion),
        "kendall_tau_b": _kendall_tau_b(confusion),
        "spearman": _spearman(confusion),
        "mean_cost": (confusion * costs).sum(_CELLS) / total,
    }


@np.errstate(invalid="ignore")
def errors_per_class(confusion: np.ndarray) -> np.ndarray:
    """Return each true grade's mean absolute error, or NaN if it has no case."""
    return (confusion * _distances(confusion.shape[-1])).sum(axis=-1) / confusion.sum(axis=-1)


def amae(confusion: np.ndarray) -> Any:
    return np.nanmean(errors_per_class(confusion), axis=-1)


@np.errstate(divide="ignore", invalid="ignore")
def quadratic_kappa(confusions: np.ndarray) -> np.ndarray:
    """Compute the quadratic kappa of a confusion matrix, or of a stack of them."""
    penalties = _distances(confusions.shape[-1]) ** 2
    by_chance = confusions.sum(axis=-1)[..., :, None] * confusions.sum(axis=-2)[..., None, :]
    observed = (penalties * confusions).sum(_CELLS) * confusions.sum(_CELLS)
    return 1 - observed / (penalties * by_chance).sum(_CELLS)


def ranked_probability_errors(true: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each case's Σ_k (P(y ≤ k) - [y ≤ k])², not divided by the number of cuts."""
    reached = true[:, None] <= np.arange(probabilities.shape[1])
    return ((probabilities.cumsum(axis=1) - reached) ** 2).sum(axis=1)


def _distances(n_grades: int) -> np.ndarray:
    return abs(np.subtract.outer(np.arange(n_grades), np.arange(n_grades)))


def _kendall_tau_b(confusion: np.ndarray) -> np.ndarray:
    ranks = np.arange(confusion.shape[-1])
    order = np.sign(np.subtract.outer(ranks, ranks)).astype(float)
    agreement = (confusion * (order @ confusion @ order.T)).sum(_CELLS)
    rows, columns = (
        (counts @ abs(order) * counts).sum(-1) for counts in map(confusion.sum, _CELLS)
    )
    return agreement / np.sqrt(rows * columns)


def _spearman(confusion: np.ndarray) -> np.ndarray:
    margins = np.array([confusion.sum(axis=-1), confusion.sum(axis=-2)])
    rows, columns = ranks = margins.cumsum(-1) - (margins + margins.sum(-1, keepdims=True)) / 2
    covariance = np.einsum("...i,...ij,...j", rows, confusion, columns)
    return covariance / np.sqrt((margins * ranks**2).sum(-1).prod(axis=0))
