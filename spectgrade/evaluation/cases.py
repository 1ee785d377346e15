"""Predictions set beside their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.cohort.cohort import patient_numbers
from spectgrade.cohort.labels import Label
from spectgrade.evaluation.predictions import Prediction
from spectgrade.scale import Scale


@dataclass(frozen=True)
class Cases:
    scale: Scale
    true: np.ndarray
    predicted: np.ndarray
    """All -1 for a plain score, which gives no grade."""
    probabilities: np.ndarray | None
    patients: np.ndarray
    severity: np.ndarray | None = None
    """A score to rank by, for methods that give no probabilities."""

    @classmethod
    def of(cls, pairs: Sequence[tuple[Prediction, Label]], scale: Scale) -> "Cases":
        predictions, labels = zip(*pairs, strict=True)
        probabilities = np.array([prediction.probabilities for prediction in predictions])
        return cls(
            scale,
            np.array([label.rank for label in labels]),
            np.array([-1 if one.grade is None else one.grade for one in predictions]),
            probabilities if probabilities.size else None,
            patient_numbers([label.patient for label in labels]),
            None if predictions[0].score is None else np.array([one.score for one in predictions]),
        )

    @property
    def has_grades(self) -> bool:
        return bool(self.predicted[0] >= 0)

    @property
    def abnormality(self) -> np.ndarray | None:
        """Whatever ranks the scans from normal to abnormal."""
        return self.severity if self.probabilities is None else self.p_abnormal

    @property
    def p_abnormal(self) -> np.ndarray | None:
        return None if self.probabilities is None else self.probabilities[:, 1:].sum(axis=1)

    def take(self, rows: np.ndarray) -> "Cases":
        probabilities, severity = (
            None if column is None else column[rows]
            for column in (self.probabilities, self.severity)
        )
        true, predicted, patients = self.true[rows], self.predicted[rows], self.patients[rows]
        return Cases(self.scale, true, predicted, probabilities, patients, severity)
