"""What is normal, going by a model's own grade-0 scans."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from spectgrade.geometry.atlas import SIDES
from spectgrade.measurement.ratios import derived_ratios
from spectgrade.measurement.scan import Scan
from spectgrade.model.stored_keys import Stored

LEAST_NORMALS = 20
_LEAST_AGE_SPAN = 15
# Twenty normals tell little about ageing and spread, so both lean on published healthy values.
_LOSS_PER_YEAR, _LOSS_PER_YEAR_SD = 0.0055, 0.002
_USUAL_SPREAD, _PRIOR_PATIENTS = 0.17, 6
_AGE_REACH = 10
"""Years beyond the normals' ages over which their trend is still believed."""


class Trend(Stored):
    intercept: float
    per_year: float
    sd: float

    @classmethod
    def fit(cls, values: np.ndarray, ages: np.ndarray | None, *, is_binding: bool) -> Self:
        """Fit a line on age to two values a patient. Only binding has a usual loss and spread."""
        mean, per_year, mean_age, residuals = values.mean(), 0.0, 0.0, values - values.mean()
        if ages is not None:
            mean_age = ages.mean()
            years, usual = ages - mean_age, -_LOSS_PER_YEAR * mean if is_binding else 0
            weight = 2 * (_USUAL_SPREAD / _LOSS_PER_YEAR_SD) ** 2
            per_year = (years @ residuals + weight * usual) / (years @ years + weight)
            residuals = residuals - per_year * years
        patients, imagined = len(values) / 2, _PRIOR_PATIENTS if is_binding else 0
        squares = residuals @ residuals / 2 + imagined * (_USUAL_SPREAD * mean) ** 2
        # That of a new patient about this line, whose place and spread are both uncertain.
        sd = np.sqrt(squares / (patients - 3 + imagined) * (1 + 1 / patients))
        return cls(intercept=mean - per_year * mean_age, per_year=per_year, sd=max(sd, 1e-6))

    def expected(self, age: float) -> float:
        return self.intercept + self.per_year * age


class Norms(Stored):
    """Left and right are pooled. Trends are keyed by measure, like "putamen"."""

    patients: int
    any_age: dict[str, Trend] = {}
    by_age: dict[str, Trend] = {}
    ages: tuple[float, float] | None = None

    @classmethod
    def fit(cls, normals: Sequence[Scan]) -> Self:
        """Fit the norms to normal scans, one per patient."""
        if len(normals) < LEAST_NORMALS:
            return cls(patients=len(normals))
        aged = [scan for scan in normals if scan.age is not None]
        ages = np.array([scan.age for scan in aged])
        if len(aged) < LEAST_NORMALS or np.ptp(ages) < _LEAST_AGE_SPAN:
            return cls(patients=len(normals), any_age=_trends(normals, by_age=False))
        return cls(
            patients=len(normals),
            any_age=_trends(normals, by_age=False),
            by_age=_trends(aged, by_age=True),
            ages=(ages.min(), ages.max()),
        )

    def covers(self, age: float | None) -> bool:
        if age is None or self.ages is None:
            return False
        return self.ages[0] - _AGE_REACH <= age <= self.ages[1] + _AGE_REACH

    def trends(self, age: float | None) -> dict[str, Trend]:
        return self.by_age if self.covers(age) else self.any_age

    def z_scores(self, sbr: Mapping[str, float], age: float | None) -> dict[str, float]:
        trends, measured = self.trends(age), _measures(sbr)
        return {
            name: (measured[name] - trend.expected(age or 0)) / trend.sd
            for measure, trend in trends.items()
            for name in (f"{measure}_{side}" for side in SIDES)
            if name in measured
        }

    @property
    def shortage(self) -> str:
        if self.any_age:
            return ""
        return f"No z-scores: the model has {self.patients} normals, and they need {LEAST_NORMALS}."

    def note(self, age: float | None) -> str:
        if self.shortage or self.covers(age):
            return self.shortage
        why = (
            "the scan's age is unknown"
            if age is None
            else "the model has too few normals of this age"
        )
        return f"The z-scores are not adjusted for age: {why}."


def _measures(sbr: Mapping[str, float]) -> dict[str, float]:
    return {**sbr, **derived_ratios(sbr)}


def _trends(scans: Sequence[Scan], *, by_age: bool) -> dict[str, Trend]:
    points: dict[str, list[tuple[float, float]]] = {}
    for scan in scans:
        for name, value in _measures(scan.sbr).items():
            measure, _, side = name.rpartition("_")
            if side in SIDES:
                points.setdefault(measure, []).append((value, scan.age or 0))
    columns = {measure: np.array(pairs).T for measure, pairs in points.items()}
    return {
        measure: Trend.fit(values, ages if by_age else None, is_binding="_to_" not in measure)
        for measure, (values, ages) in columns.items()
        if len(values) >= 2 * LEAST_NORMALS
    }
