"""Predictions set beside their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.cohort.dataset import patient_numbers
from spectgrade.cohort.labels import Label
from spectgrade.evaluation.predictions import Prediction
from spectgrade.scale import Scale


@dataclass(frozen=True)
class Cases:
    scale: Scale
    true: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None
    patients: np.ndarray

    @classmethod
    def of(cls, pairs: Sequence[tuple[Prediction, Label]], scale: Scale) -> "Cases":
        predictions, labels = zip(*pairs, strict=True)
        probabilities = np.array([prediction.probabilities for prediction in predictions])
        return cls(
            scale,
            np.array([label.rank for label in labels]),
            np.array([prediction.grade for prediction in predictions]),
            probabilities if probabilities.size else None,
            patient_numbers([label.patient for label in labels]),
        )

    @property
    def p_abnormal(self) -> np.ndarray | None:
        return None if self.probabilities is None else self.probabilities[:, 1:].sum(axis=1)

    def take(self, rows: np.ndarray) -> "Cases":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Cases(
            self.scale, self.true[rows], self.predicted[rows], probabilities, self.patients[rows]
        )
