"""Resampling patients, for 95% intervals."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from spectgrade.evaluation.cases import Cases

REPLICATES = 1000


def times_drawn(
    cases: Cases, rng: np.random.Generator, *, stratified: bool = True
) -> Iterator[np.ndarray]:
    """Of each scan. Whole patients are drawn, since one patient's scans are not independent.

    They are drawn within their highest grade, so that no replicate loses a rare grade.
    """
    highest = np.zeros(cases.patients.max() + 1, int)
    if stratified:
        np.maximum.at(highest, cases.patients, cases.true)
    patients = np.unique(cases.patients)
    strata = [patients[highest[patients] == grade] for grade in np.unique(highest[patients])]
    for _ in range(REPLICATES):
        drawn = np.concatenate([own[rng.integers(len(own), size=len(own))] for own in strata])
        yield np.bincount(drawn, minlength=len(highest))[cases.patients]


def replicates(cases: Cases, rng: np.random.Generator) -> Iterator[Cases]:
    for times in times_drawn(cases, rng):
        yield cases.take(np.repeat(np.arange(len(times)), times))


def limits(values: ArrayLike) -> np.ndarray:
    """The 2.5th and 97.5th percentiles over replicates (the first axis), as the last axis."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All NaN is fine.
        return np.moveaxis(np.nanpercentile(np.asarray(values, float), [2.5, 97.5], axis=0), 0, -1)
