"""Kernel models that project onto one axis, and cut it at thresholds."""

import numpy as np
from scipy import linalg, optimize, special
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from spectgrade.classical.base import ThresholdModel
from spectgrade.classical.support_vectors import KernelClassifier

# As this grows the thresholds become free, which is SVORIM, and the solver slows.
_THRESHOLD_KERNEL = 10.0
_LEAST_OPBE_GAP = 4


class SVORIM(KernelClassifier, ThresholdModel):
    """min ½‖w‖² + C·Σ_k Σ_n hinge(±(f(x_n) - θ_k)): every sample constrains every threshold.

    Solved as one binary SVM on all (sample, threshold) pairs, so memory grows as (N·(K - 1))².

    >>> spectgrade.SVORIM().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        cuts = n_grades - 1
        kernel = np.tile(rbf_kernel(X, gamma=self.gamma), (cuts, cuts))
        kernel += _THRESHOLD_KERNEL * np.kron(np.eye(cuts), np.ones((len(X), len(X))))
        above = (ranks > np.arange(cuts)[:, None]).ravel()
        machine = svm.SVC(C=self.C, kernel="precomputed").fit(kernel, above)
        duals = np.zeros((cuts, len(X)))
        duals.flat[machine.support_] = machine.dual_coef_[0]
        self.samples_, self.dual_coef_ = X, duals.sum(axis=0)
        self.thresholds_ = -(machine.intercept_ + _THRESHOLD_KERNEL * duals.sum(axis=1))

    def _project(self, X: np.ndarray) -> np.ndarray:
        return rbf_kernel(X, self.samples_, gamma=self.gamma) @ self.dual_coef_


class KDLOR(ThresholdModel):
    """The kernel discriminant of least scatter within classes that keeps their means in order.

    `u` is added to the diagonal of that scatter, which is not divided by the number of samples.

    >>> spectgrade.KDLOR().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def __init__(self, *, gamma: float = 1.0, u: float = 1e-3) -> None:
        self.gamma = gamma
        self.u = u

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        kernel = rbf_kernel(X, gamma=self.gamma)
        means = np.array([kernel[ranks == grade].mean(axis=0) for grade in range(n_grades)])
        residuals, steps = kernel - means[ranks], np.diff(means, axis=0)
        scatter = residuals.T @ residuals + self.u * np.eye(len(X))
        directions = linalg.solve(scatter, steps.T, assume_a="pos")
        # On the simplex, αᵀQα is least where ‖Rα‖² + (Σα - 1)² is, up to scale, for Q = RᵀR.
        values, vectors = linalg.eigh(steps @ directions)
        root = np.sqrt(values.clip(0) / (values.max() or 1))[:, None] * vectors.T
        system = np.vstack([root, np.ones(n_grades - 1)])
        alpha, _ = optimize.nnls(system, np.eye(n_grades)[-1])
        self.samples_, self.dual_coef_ = X, directions @ alpha / (2 * alpha.sum())
        self.thresholds_ = (means[:-1] + means[1:]) @ self.dual_coef_ / 2

    def _project(self, X: np.ndarray) -> np.ndarray:
        return rbf_kernel(X, self.samples_, gamma=self.gamma) @ self.dual_coef_


class OPBE(KernelClassifier):
    """A product of experts: for each class, an SVORIM of those below it, itself and those above.

    >>> spectgrade.OPBE().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        self.experts_ = [
            SVORIM(C=self.C, gamma=self.gamma).fit(X, np.sign(ranks - grade))
            for grade in range(n_grades)
        ]

    def _belief(self, X: np.ndarray) -> np.ndarray:
        grades = np.arange(len(self.experts_))
        log_scores, weights = np.zeros((len(X), len(grades))), np.zeros(len(grades))
        for grade, expert in enumerate(self.experts_):
            thresholds = np.sort(expert.thresholds_)
            gap = np.ptp(thresholds)
            sharpen = _LEAST_OPBE_GAP / gap if 0 < gap < _LEAST_OPBE_GAP else 1
            cumulative = special.expit(sharpen * (thresholds - expert._project(X)[:, None]))
            shares = np.diff(cumulative, axis=1, prepend=0, append=1)
            _, group, sizes = np.unique(
                np.sign(grades - grade), return_inverse=True, return_counts=True
            )
            log_scores += np.log(shares[:, group].clip(1e-300) / sizes[group])
            weights += 1 / sizes[group]
        return special.softmax(log_scores - np.log(weights), axis=1)
