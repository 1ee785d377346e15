"""Labelled crops as plain arrays: all that fitting a network needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.geometry.mni import mirrored

if TYPE_CHECKING:  # A worker that only fits networks need not import the readers.
    from spectgrade.cohort.cohort import Cohort

# Exact for up to four readers, and right on average for more.
_TARGET_SLOTS = 12


@dataclass(frozen=True)
class Samples:
    crops: np.ndarray
    left_is_worse: np.ndarray
    ranks: np.ndarray
    patients: np.ndarray
    n_grades: int
    votes: np.ndarray | None = None
    """Each sample's shares of its readers' grades, if any readers differ."""

    @classmethod
    def of(cls, cohort: "Cohort", rows: np.ndarray | None = None) -> "Samples":
        rows = np.arange(len(cohort.scans)) if rows is None else rows
        crops = np.stack([cohort.scans[row].crop for row in rows])
        sides = np.array([cohort.scans[row].left_is_worse for row in rows])
        votes = None if cohort.votes is None else cohort.votes[rows]
        return cls(
            crops, sides, cohort.ranks[rows], cohort.patients[rows], len(cohort.scale), votes
        )

    def take(self, rows: np.ndarray) -> "Samples":
        columns = (self.crops, self.left_is_worse, self.ranks, self.patients)
        crops, sides, ranks, patients = (column[rows] for column in columns)
        votes = None if self.votes is None else self.votes[rows]
        return Samples(crops, sides, ranks, patients, self.n_grades, votes)

    def targets(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of ranks for each sample, in the shares of its votes.

        Any loss, averaged over such a row, is that loss on a soft target.
        """
        if self.votes is None:
            return self.ranks[rows, None]
        quantiles = (np.arange(_TARGET_SLOTS) + rng.random((len(rows), 1))) / _TARGET_SLOTS
        return (quantiles[..., None] > self.votes[rows].cumsum(axis=1)[:, None, :-1]).sum(axis=2)

    def side_matched_crops(self) -> np.ndarray:
        """With the worse side on the left.

        A left and a right lesion would blend into a bilateral one, which is another grade.
        """
        return np.where(self.left_is_worse[:, None, None, None], self.crops, mirrored(self.crops))
