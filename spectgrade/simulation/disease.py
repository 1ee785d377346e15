"""One continuous severity, the uptake that it leaves, and a reader who misjudges it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

# Severity runs from 0 to 4, and the true grade is its whole part.
_GRADES = 4
_READER_SD = 0.17
_PUBLISHED_MIX = np.array([314, 42, 52, 100])

# How common each severity is among people referred for a scan: most have no deficit at all.
_REFERRALS = ((0, 0.35, 0.7, 1.2, 2.5, 3.4, 4), (800, 330, 62, 38, 52, 100, 115))

# The share of specific binding left at severities 0 to 4. Loss moves from the back to the front.
_RETAINED = {
    "posterior_putamen": (1, 0.68, 0.33, 0.18, 0.09),
    "anterior_putamen": (1, 0.86, 0.60, 0.36, 0.15),
    "caudate": (1, 0.94, 0.80, 0.58, 0.26),
}
_HEALTHY_BINDING = {"posterior_putamen": 5.0, "anterior_putamen": 5.9, "caudate": 8.8}
_HEALTHY_SPREAD = {"posterior_putamen": 0.05, "anterior_putamen": 0.05, "caudate": 0.10}
_LOSS_PER_DECADE = 0.055


@dataclass(frozen=True)
class Patient:
    label: int
    """The simulated reader's grade."""
    severity: float
    worse_side: str
    age: int
    sex: str
    binding: dict[str, dict[str, float]]
    """True specific binding by side and region, before any blur."""

    @property
    def true_grade(self) -> int:
        return int(self.severity)


def published_mix(scans: int) -> list[int]:
    """Scans per grade in the shares 314/42/52/100, rounded by largest remainder."""
    exact = scans * _PUBLISHED_MIX / _PUBLISHED_MIX.sum()
    counts = exact.astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: scans - counts.sum()]] += 1
    return counts.tolist()


def draw_patients(per_grade: list[int], rng: np.random.Generator) -> list[Patient]:
    """Patients in random order, of whom the reader puts exactly `per_grade` in each grade."""
    patients = [
        _draw_patient(label, float(severity), rng)
        for label, count in enumerate(per_grade)
        for severity in _severities_read_as(label, count, rng)
    ]
    return [patients[index] for index in rng.permutation(len(patients))]


def _severities_read_as(label: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw from P(severity | label), for a reader who sees the severity plus Gaussian error.

    One draw per quantile band keeps the labels' noise alike from cohort to cohort.
    """
    severity = np.linspace(0, _GRADES, 4000, endpoint=False)
    lower, upper = np.array([-np.inf, 1, 2, 3, np.inf])[label : label + 2]
    read_as_label = ndtr((upper - severity) / _READER_SD) - ndtr((lower - severity) / _READER_SD)
    cumulative = np.cumsum(np.interp(severity, *_REFERRALS) * read_as_label)
    quantiles = (np.arange(count) + rng.random(count)) / max(count, 1)
    return severity[np.searchsorted(cumulative, quantiles * cumulative[-1])]


def _draw_patient(label: int, severity: float, rng: np.random.Generator) -> Patient:
    age = int(np.clip(rng.normal(65 + severity, 10), 35, 90))
    worse_side, better_side = rng.permutation(["left", "right"]).tolist()
    # The second side lags most in mild disease, and catches up later.
    lag = np.interp(severity, (0, 1, 2, 3, 4), (0, 0.6, 0.7, 0.4, 0.3)) * rng.uniform(0.3, 1.5)
    constitution = rng.lognormal(0, 0.13) * (1 - _LOSS_PER_DECADE) ** ((age - 65) / 10)
    healthy = {
        region: binding * constitution * rng.lognormal(0, _HEALTHY_SPREAD[region])
        for region, binding in _HEALTHY_BINDING.items()
    }
    binding = {
        side: {
            region: float(np.interp(stage, range(_GRADES + 1), retained))
            * healthy[region]
            * rng.lognormal(0, 0.03)
            for region, retained in _RETAINED.items()
        }
        for side, stage in ((worse_side, severity), (better_side, severity - lag))
    }
    sex = "M" if rng.random() < 0.6 else "F"
    return Patient(label, severity, worse_side, age, sex, binding)
