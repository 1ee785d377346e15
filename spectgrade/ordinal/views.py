"""Linear views of a labelled feature space in two dimensions, as scikit-learn transformers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.validation import check_is_fitted, validate_data

from spectgrade.ordinal.classes import rank_labels, stated_order

_LSDA_RIDGE = 0.01


class _LinearView(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _n_features_out = 2

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        samples, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        _, ranks = rank_labels(labels, stated_order(y))
        self.center_, axes = self._axes(samples, ranks)
        self.components_ = completed_axes(axes, samples - self.center_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return (
            validate_data(self, X, dtype=np.float64, reset=False) - self.center_
        ) @ self.components_.T

    def _axes(self, X: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def completed_axes(axes: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """Two axes with fixed signs. A missing one is the leading principal axis of what is left."""
    while len(axes) < 2:
        left = centred - centred @ np.linalg.pinv(axes) @ axes
        _, spread, directions = np.linalg.svd(left, full_matrices=False)
        anything_left = spread[0] > 1e-9 * abs(centred).max()
        axes = np.vstack([axes, directions[0] if anything_left else np.zeros(centred.shape[1])])
    return np.array([-axis if axis[abs(axis).argmax()] < 0 else axis for axis in axes])


class BestViewPoint(_LinearView):
    """The plane that maximises Σ_k ‖P(c_(k+1) - c_k)‖², for the class centres c in label order.

    If the centres lie on a line, as two always do, the second axis is the leading principal axis
    of the residuals. `components_` holds the two axes and `center_` the mean of the centres.

    >>> spectgrade.BestViewPoint().fit_transform(X, y).shape
    (60, 2)
    """

    def _axes(self, X: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centres = np.array([X[ranks == rank].mean(axis=0) for rank in range(ranks.max() + 1)])
        steps = np.diff(centres, axis=0) if len(centres) > 1 else np.zeros_like(centres)
        _, lengths, directions = np.linalg.svd(steps, full_matrices=False)
        return centres.mean(axis=0), directions[lengths > 1e-9 * lengths[0]][:2]


class LSDA(_LinearView):
    """Locality sensitive discriminant analysis (Cai et al. 2007)."""

    def __init__(self, *, n_neighbors: int = 5, alpha: float = 0.1) -> None:
        self.n_neighbors = n_neighbors
        self.alpha = alpha

    def _axes(self, X: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = X - X.mean(axis=0)
        # Solved within the samples' span, which for a network's features is far the smaller.
        basis = linalg.orth(centred.T)
        inside = centred @ basis
        near = kneighbors_graph(X, min(self.n_neighbors, len(X) - 1)).toarray()
        near = np.maximum(near, near.T)
        within = near * np.equal.outer(ranks, ranks)
        between = near - within
        gain = self.alpha * (np.diag(between.sum(axis=1)) - between) + (1 - self.alpha) * within
        spread = inside.T @ (within.sum(axis=1)[:, None] * inside)
        spread += _LSDA_RIDGE * (inside**2).sum() * np.eye(len(spread))
        _, vectors = linalg.eigh(inside.T @ gain @ inside, spread)
        return X.mean(axis=0), (basis @ vectors[:, ::-1][:, :2]).T
