"""The ways that `latent` brings a feature space down to two dimensions."""

from collections.abc import Callable

import numpy as np
from sklearn import manifold
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import pairwise_distances
from threadpoolctl import threadpool_limits

from spectgrade.ordinal.views import LSDA, BestViewPoint, completed_axes

_NEIGHBOURS = 10


def _pca(X: np.ndarray) -> np.ndarray:
    return PCA(2, svd_solver="full").fit_transform(np.c_[X, np.zeros(len(X))])


def _lda(X: np.ndarray, ranks: np.ndarray, seed: int) -> np.ndarray:
    """Two classes have one discriminant, and the second axis is then the residuals' leading one."""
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
