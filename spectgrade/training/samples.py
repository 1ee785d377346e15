"""Labelled crops as plain arrays: all that fitting a network needs."""

from dataclasses import dataclass

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.geometry.mni import mirrored


@dataclass(frozen=True)
class Samples:
    crops: np.ndarray
    left_is_worse: np.ndarray
    ranks: np.ndarray
    patients: np.ndarray
    n_grades: int

    @classmethod
    def of(cls, cohort: Cohort, rows: np.ndarray | None = None) -> "Samples":
        rows = np.arange(len(cohort.scans)) if rows is None else rows
        crops = np.stack([cohort.scans[row].crop for row in rows])
        sides = np.array([cohort.scans[row].left_is_worse for row in rows])
        return cls(crops, sides, cohort.ranks[rows], cohort.patients[rows], len(cohort.scale))

    def take(self, rows: np.ndarray) -> "Samples":
        columns = (self.crops, self.left_is_worse, self.ranks, self.patients)
        crops, sides, ranks, patients = (column[rows] for column in columns)
        return Samples(crops, sides, ranks, patients, self.n_grades)

    def side_matched_crops(self) -> np.ndarray:
        """With the worse side on the left.

        A left and a right lesion would blend into a bilateral one, which is another grade.
        """
        return np.where(self.left_is_worse[:, None, None, None], self.crops, mirrored(self.crops))
