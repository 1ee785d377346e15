"""What the classical estimators share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from spectgrade.ordinal.classes import rank_labels, stated_order


class OrdinalClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model. The classes are in an ordered Categorical's order, or else sorted."""
        samples, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, ranks = rank_labels(labels, stated_order(y))
        if len(self.classes_) < 2:
            raise ValueError("Expected at least 2 classes; found 1 class.")
        self._fit(samples, ranks, len(self.classes_))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        ranks = self._predict(self._checked(X))
        return self.classes_[ranks]

    def severity(self, X: ArrayLike) -> np.ndarray:
        """Estimate the rank as a continuous number, for ROC curves."""
        return self._severity(self._checked(X))

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        raise NotImplementedError

    def _belief(self, X: np.ndarray) -> np.ndarray:
        """Return shares that sum to 1 over the classes. They need not be calibrated."""
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self._belief(X).argmax(axis=1)

    def _severity(self, X: np.ndarray) -> np.ndarray:
        return self._belief(X) @ np.arange(len(self.classes_))


class ThresholdModel(OrdinalClassifier):
    """ŷ = the number of `thresholds_` that a projection f(x) exceeds."""

    thresholds_: np.ndarray

    def _project(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return (self._project(X)[:, None] > self.thresholds_).sum(axis=1)

    def _severity(self, X: np.ndarray) -> np.ndarray:
        span = np.ptp(self.thresholds_)
        step = span / (len(self.thresholds_) - 1) if span else 1
        return (self._project(X) - self.thresholds_.min()) / step + 0.5


def needs_ordered_classes(tags: Any) -> Any:
    """Excuse a model from scikit-learn's check on three blobs that lie in no order."""
    tags.classifier_tags.poor_score = True
    return tags
