"""OGO-SP with scikit-learn's conventions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_X_y

from spectgrade.errors import SpectgradeError
from spectgrade.ordinal.classes import is_text, stated_order
from spectgrade.ordinal.graph import (
    DEFAULT_QUANTILES,
    Blends,
    OrdinalGraph,
    Quantiles,
    frontier_distribution,
    shortfall,
)


class OrdinalGraphResampler(BaseEstimator):
    """x = a + δ·(b - a), for an edge (a, b) on a shortest path across a's class (OGO-SP).

    Args:
        k_neighbors: Two samples are joined if each is among the other's k nearest. A class with
            k members or fewer offers all of them.
        frontier: "beta" or "gamma", the distribution of δ on edges to an adjacent class.
        quantiles: Two pairs (x, P(δ < x)) that fix the beta distribution.
        classes: The labels in their order. Needed for text labels, unless y is an ordered
            Categorical.
        random_state: A seed or a NumPy generator.

    Attributes:
        parents_: For each new sample, the rows of X that are a and b.
        deltas_: For each new sample, δ.

    >>> resampler = spectgrade.OrdinalGraphResampler(random_state=0)
    >>> _, balanced = resampler.fit_resample(X[10:], y[10:])
    >>> np.bincount(balanced).tolist()
    [20, 20, 20]
    """

    def __init__(
        self,
        *,
        k_neighbors: int = 5,
        frontier: str = "beta",
        quantiles: Quantiles = DEFAULT_QUANTILES,
        classes: Sequence[Any] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.k_neighbors = k_neighbors
        self.frontier = frontier
        self.quantiles = quantiles
        self.classes = classes
        self.random_state = random_state

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples, followed by new ones that bring every class up to the largest.

        X has one sample per row, of any shape.
        """
        samples, labels = check_X_y(X, y, allow_nd=True, dtype=[np.float64, np.float32])
        if self.k_neighbors < 1:
            raise SpectgradeError(f"k_neighbors must be 1 or more; found {self.k_neighbors}.")
        frontier = frontier_distribution(self.frontier, self.quantiles)
        rng = np.random.default_rng(self.random_state)
        ranks = self._ranks(labels, stated_order(y) if self.classes is None else self.classes)
        lacking = shortfall(ranks)
        features = samples.reshape(len(samples), -1)
        graph = OrdinalGraph(features, ranks, list(lacking), self.k_neighbors)
        self.parents_, self.deltas_ = np.empty((0, 2), int), np.empty(0)
        for grade, count in lacking.items():
            blends = graph.draw(grade, count, frontier, rng)
            self.parents_ = np.vstack([self.parents_, np.c_[blends.anchors, blends.partners]])
            self.deltas_ = np.append(self.deltas_, blends.deltas)
        anchors, partners = self.parents_.T
        made = Blends(anchors, partners, self.deltas_).apply(samples)
        all_labels: Any = np.concatenate([labels, labels[anchors]])
        if self.classes is None and (order := stated_order(y)):
            import pandas as pd

            # So that the order reaches the next step of a pipeline.
            all_labels = pd.Categorical(all_labels, order, ordered=True)
        return np.concatenate([samples, made]), all_labels

    def _ranks(self, labels: np.ndarray, classes: Sequence[Any] | None) -> np.ndarray:
        if classes is None and is_text(labels):
            raise SpectgradeError("Text labels have no order of their own: list them in classes.")
        order = np.unique(labels).tolist() if classes is None else list(classes)
        if unknown := set(labels.tolist()).difference(order):
            raise SpectgradeError(f"y holds {unknown.pop()!r}, which is not in classes {order}.")
        return np.array([order.index(label) for label in labels.tolist()])
