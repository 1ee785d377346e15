"""Bringing labelled features down to two dimensions, and scoring how well their order shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, stats
from sklearn import manifold
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from spectgrade.ordinal.classes import rank_labels, stated_order

_LSDA_RIDGE = 0.01

_NEIGHBOURS = 10

ELLIPSE_LIMIT = stats.chi2.ppf(0.99, 2)
NORMALISATIONS = ("end-class", "per-class")
# Gives a class that lies on a line or at one point a hair-thin ellipse.
_RIDGE = 1e-9


class _LinearEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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
    """Fix two axes' signs, and fill a missing one with the residuals' principal axis."""
    while len(axes) < 2:
        left = centred - centred @ np.linalg.pinv(axes) @ axes
        _, spread, directions = np.linalg.svd(left, full_matrices=False)
        anything_left = spread[0] > 1e-9 * abs(centred).max()
        axes = np.vstack([axes, directions[0] if anything_left else np.zeros(centred.shape[1])])
    return np.array([-axis if axis[abs(axis).argmax()] < 0 else axis for axis in axes])


class BestViewPoint(_LinearEmbedding):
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


class LSDA(_LinearEmbedding):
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


def _pca(X: np.ndarray) -> np.ndarray:
    return PCA(2, svd_solver="full").fit_transform(np.c_[X, np.zeros(len(X))])


def _lda(X: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    """Project on two discriminants. For two classes, the second is the residuals' first axis."""
    centred = X - X.mean(axis=0)
    axes = LinearDiscriminantAnalysis().fit(X, ranks).scalings_[:, :2].T
    return centred @ completed_axes(axes, centred).T


def _tsne(X: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    start = _pca(X)
    tsne = manifold.TSNE(
        perplexity=min(30, (len(X) - 1) / 3),
        init=start * 1e-4 / start[:, 0].std(),
        random_state=seed,
    )
    # Its threads spin on a shared machine, and their number would change the picture.
    with threadpool_limits(1, "openmp"):
        return tsne.fit_transform(np.c_[X, np.zeros(len(X))]).astype(float)


def _isomap(X: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    neighbours = min(_NEIGHBOURS, len(X) - 1)
    return manifold.Isomap(n_neighbors=neighbours, eigen_solver="dense").fit_transform(X)


def _mds(X: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    return manifold.smacof(pairwise_distances(X), init=_pca(X), n_init=1, eps=1e-6)[0]


EMBEDDINGS: dict[str, Callable[[np.ndarray, np.ndarray, int], np.ndarray]] = {
    "BVP": lambda X, ranks, _: BestViewPoint().fit_transform(X, ranks),
    "PCA": lambda X, *_: _pca(X),
    "t-SNE": _tsne,
    "LDA": _lda,
    "Isomap": _isomap,
    "MDS": _mds,
    "LSDA": lambda X, ranks, _: LSDA().fit_transform(X, ranks),
}


@dataclass(frozen=True)
class Ordinality:
    """The measures of Zine El Abidine et al."""

    grades: np.ndarray
    """The ranks that were scored: those with two samples or more, since one has no ellipse."""
    centres: np.ndarray
    covariances: np.ndarray
    intersection: np.ndarray
    """IC_k = Σ_j a_kj·(j - k)², normalised, for the share a_kj of class j inside ellipse k."""
    severe_intersection: bool
    """BS: whether any ellipse holds a sample from two or more grades away."""
    deviation: np.ndarray
    """DFO_k = |k - its place on the greedy path through the centres| / (K - 2). NaN for K = 2."""

    @property
    def mean_deviation(self) -> float:
        return float(self.deviation[1:].mean())


def scorable(ranks: np.ndarray) -> np.ndarray:
    """Mark the samples whose class has at least two."""
    return np.bincount(ranks)[ranks] >= 2


def ordinality(
    points: np.ndarray, ranks: np.ndarray, normalisation: str = "end-class"
) -> Ordinality:
    """Score how well points show their ranks' order. It needs two classes of two samples."""
    grades = np.unique(ranks)
    classes = [points[ranks == grade] for grade in grades]
    centres = np.array([members.mean(axis=0) for members in classes])
    ridge = _RIDGE * np.diag(points.var(axis=0) + (points.var(axis=0) == 0))
    covariances = np.array([np.cov(members.T) + ridge for members in classes])
    inside = np.array(
        [
            [_share_inside(members - centre, covariance) for members in classes]
            for centre, covariance in zip(centres, covariances, strict=True)
        ]
    )
    apart = np.subtract.outer(grades, grades) ** 2
    worst = apart[0].sum() if normalisation == "end-class" else apart.sum(axis=1)
    intersection = (inside * apart).sum(axis=1) / worst
    severe = bool(inside[apart >= 4].any())
    return Ordinality(grades, centres, covariances, intersection, severe, _deviation(centres))


def _share_inside(offsets: np.ndarray, covariance: np.ndarray) -> float:
    distances = (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)
    return float(np.mean(distances <= ELLIPSE_LIMIT))


def _deviation(centres: np.ndarray) -> np.ndarray:
    count = len(centres)
    if count < 3:
        return np.full(count, np.nan)
    path = [0]
    while len(path) < count:
        distances = np.linalg.norm(centres - centres[path[-1]], axis=1)
        distances[path] = np.inf
        path.append(int(distances.argmin()))
    return abs(np.argsort(path) - np.arange(count)) / (count - 2)
