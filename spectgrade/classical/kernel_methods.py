"""Ordinal models with RBF kernels: support vector machines, and projections cut at thresholds."""

import numpy as np
from scipy import linalg, optimize, special
from sklearn import svm
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.metrics.pairwise import rbf_kernel

from spectgrade.classical.base import OrdinalClassifier, ThresholdModel
from spectgrade.errors import did_you_mean

# As this grows the thresholds become free, which is SVORIM, and the solver slows.
_THRESHOLD_KERNEL = 10.0
_LEAST_OPBE_GAP = 4


class KernelClassifier(OrdinalClassifier):
    def __init__(self, *, C: float = 1.0, gamma: float = 1.0) -> None:
        self.C = C
        self.gamma = gamma

    def _machine(self) -> svm.SVC:
        return svm.SVC(C=self.C, gamma=self.gamma)


class SVC1V1(KernelClassifier):
    """One machine for each pair of classes, which vote. Nominal.

    >>> spectgrade.SVC1V1().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        self.machine_ = self._machine().fit(X, ranks)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.machine_.predict(X)

    def _belief(self, X: np.ndarray) -> np.ndarray:
        votes = self.machine_.decision_function(X)
        return special.softmax(np.c_[-votes, votes] if votes.ndim == 1 else votes, axis=1)


class SVC1VA(KernelClassifier):
    """One machine for each class against the rest; the largest decision value wins. Nominal.

    >>> spectgrade.SVC1VA().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        self.machines_ = [
            self._machine().fit(X, ranks == grade, self._weights(ranks, grade))
            for grade in range(n_grades)
        ]

    def _weights(self, ranks: np.ndarray, grade: int) -> np.ndarray | None:
        return None

    def _belief(self, X: np.ndarray) -> np.ndarray:
        return special.softmax([machine.decision_function(X) for machine in self.machines_], 0).T


class CSSVC(SVC1VA):
    """One against the rest, where a sample of the rest weighs |y - k| + 1, rescaled to mean 1.

    >>> spectgrade.CSSVC().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _weights(self, ranks: np.ndarray, grade: int) -> np.ndarray:
        costs, rest = abs(ranks - grade) + 1, ranks != grade
        return np.where(rest, costs / costs[rest].mean(), 1)


class OrdinalDecomposition(KernelClassifier):
    """K - 1 binary machines, decoded by the least exponential loss against each class's code.

    Machine k sets these classes against each other, by `code`: "ordered-partitions", ≤ k and > k;
    "one-vs-next", k and k + 1; "one-vs-followers", k and > k; "one-vs-previous", ≤ k and k + 1.

    >>> spectgrade.OrdinalDecomposition().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def __init__(
        self, *, code: str = "ordered-partitions", C: float = 1.0, gamma: float = 1.0
    ) -> None:
        super().__init__(C=C, gamma=gamma)
        self.code = code

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        above = np.subtract.outer(np.arange(n_grades), np.arange(n_grades - 1))
        involved = {
            "ordered-partitions": np.ones(above.shape, bool),
            "one-vs-next": (above == 0) | (above == 1),
            "one-vs-followers": above >= 0,
            "one-vs-previous": above <= 1,
        }
        if self.code not in involved:
            raise ValueError(f"Unknown code '{self.code}'. {did_you_mean(self.code, involved)}")
        self.codes_ = np.where(above > 0, 1, -1) * involved[self.code]
        self.machines_ = [
            self._machine().fit(X[signs != 0], signs[signs != 0]) for signs in self.codes_[ranks].T
        ]

    def _belief(self, X: np.ndarray) -> np.ndarray:
        decisions = np.array([machine.decision_function(X) for machine in self.machines_]).T
        losses = special.logsumexp(-decisions[:, None] * self.codes_, axis=2)
        return special.softmax(-losses, axis=1)


class OrdinalSVR(ThresholdModel):
    """ε-SVR on y / (K - 1), rounded to the nearest class.

    >>> spectgrade.OrdinalSVR().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def __init__(self, *, C: float = 1.0, gamma: float = 1.0, epsilon: float = 0.1) -> None:
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        targets, self.thresholds_ = self._latent(X, ranks, n_grades)
        self.machine_ = svm.SVR(C=self.C, gamma=self.gamma, epsilon=self.epsilon).fit(X, targets)

    def _latent(self, X: np.ndarray, ranks: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        return ranks / (n - 1), (np.arange(n - 1) + 0.5) / (n - 1)

    def _project(self, X: np.ndarray) -> np.ndarray:
        return self.machine_.predict(X)


class PCDOC(OrdinalSVR):
    """ε-SVR on a latent value that nears a class's border as the adjacent classes come near.

    >>> spectgrade.PCDOC().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _latent(self, X: np.ndarray, ranks: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        targets = np.empty(len(ranks))
        for grade in range(n):
            own = ranks == grade
            below, above = (
                pairwise_distances_argmin_min(X[own], X[ranks == other])[1]
                if 0 <= other < n
                else np.zeros(own.sum())
                for other in (grade - 1, grade + 1)
            )
            offsets = (1 - (below + above) / ((below + above).max() or 1)) / (2 * n)
            if grade in (0, n - 1):
                targets[own] = 1 - offsets if grade else offsets
            else:
                targets[own] = (grade + 0.5) / n + np.where(below <= above, -offsets, offsets)
        return targets, np.arange(1, n) / n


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
