"""Readers' thresholds on a model's score, from so few scans that they stay uncertain.

P(y > k) = σ(slope·(score - θ_k)), with the grades equally common and θ_k ~ N(place_k, sd_k²)
"""

from typing import Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict

from spectgrade.model.calibration import Calibration
from spectgrade.ordinal.decision import grade_interval

_LEAST_LOG_PROBABILITY = -40.0
_LEAST_PROBABILITY = 1e-9
# How far other readers' thresholds may lie, in grades: all of them together, and each alone.
_COMMON_SD, _OWN_SD = 0.4, 0.4
# A score is less sharp on other scans than on those that it was learned from.
_SLOPE_KEPT, _LOG_SLOPE_SD = 0.8, 0.3
# In log-odds, for a scale whose single threshold does not tell.
_USUAL_GRADE_WIDTH = 5.0
_NARROWEST_GRADE = 0.1


def cut_log_odds(log_p: np.ndarray) -> np.ndarray:
    """Of lying above each cut of the scale."""
    log_p = log_p.clip(_LEAST_LOG_PROBABILITY)
    up_to = np.logaddexp.accumulate(log_p, axis=-1)
    from_on = np.flip(np.logaddexp.accumulate(np.flip(log_p, -1), axis=-1), -1)
    return from_on[..., 1:] - up_to[..., :-1]


def score_of(log_q: np.ndarray) -> np.ndarray:
    """For a cumulative link, its own score less a constant. Any other head gets one this way."""
    return cut_log_odds(log_q).mean(axis=-1)


class Thresholds(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    slope: float
    places: list[float]
    sds: list[float]
    shares: list[float]
    """The mix of grades that the probabilities are for."""
    abnormal: list[float] = []
    """As in `Calibration`."""

    @classmethod
    def like(cls, calibration: "Calibration | Thresholds", log_q: np.ndarray) -> "Thresholds":
        """Where a calibration has its cuts, as far as these scans show it."""
        if isinstance(calibration, Thresholds):
            return calibration
        with np.errstate(divide="ignore"):
            balanced = np.log(calibration.probabilities(log_q) / calibration.shares)
        odds = cut_log_odds(balanced)
        guesses = score_of(log_q)[:, None] - odds / calibration.sharpness
        nearness = (1 + odds**2) ** -2
        places = np.sort(np.average(guesses, axis=0, weights=nearness))
        return cls(
            slope=calibration.sharpness,
            places=places.tolist(),
            sds=[0] * len(places),
            shares=calibration.shares,
        )

    @property
    def grade_width(self) -> float:
        width = np.diff(self.places).mean() if len(self.places) > 1 else 0
        return float(width) or _USUAL_GRADE_WIDTH / self.slope

    def on_scale_of(self, n_grades: int) -> Self:
        """Normal ends where it did, and the other grades share the abnormal range evenly."""
        if n_grades == len(self.shares):
            return self
        span = self.places[-1] + self.grade_width - self.places[0]
        places = self.places[0] + span * np.arange(n_grades - 1) / (n_grades - 1)
        abnormal = [(1 - self.shares[0]) / (n_grades - 1)] * (n_grades - 1)
        sds = [_OWN_SD * self.grade_width] * len(places)
        changes = {"places": places.tolist(), "sds": sds, "shares": [self.shares[0], *abnormal]}
        return self.model_copy(update=changes)

    def refitted(self, log_q: np.ndarray, votes: np.ndarray) -> Self:
        """The posterior's mode and width, with these as the prior. `votes` has shares of grades.

        The likelihood allows for how many scans of each grade were picked, so they need not be in
        the population's mix, and a grade without any keeps about the prior's thresholds.
        """
        n_grades = votes.shape[1]
        prior, scores, width = self.on_scale_of(n_grades), score_of(log_q), self.grade_width
        log_counts = np.log(votes.sum(axis=0) + 0.5)
        mean = np.array([np.log(_SLOPE_KEPT * prior.slope), *prior.places])
        covariance = np.zeros((n_grades, n_grades))
        covariance[0, 0] = _LOG_SLOPE_SD**2
        covariance[1:, 1:] = width**2 * (_COMMON_SD**2 + _OWN_SD**2 * np.eye(n_grades - 1))
        precision = np.linalg.inv(covariance)

        def ordered(places: np.ndarray) -> np.ndarray:
            gaps = np.diff(places).clip(_NARROWEST_GRADE * width)
            return places[0] + np.append(0, gaps.cumsum())

        def log_p(guess: np.ndarray) -> np.ndarray:
            odds = np.exp(guess[0]) * (scores[:, None] - ordered(guess[1:]))
            return scipy.special.log_softmax(np.log(_between_cuts(odds)) + log_counts, axis=1)

        def cost(guess: np.ndarray) -> float:
            misfit = -(votes * log_p(guess)).sum()
            return misfit + (guess - mean) @ precision @ (guess - mean) / 2

        best = scipy.optimize.minimize(cost, mean).x
        slopes = scipy.optimize.approx_fprime(best, lambda guess: log_p(guess).ravel(), 1e-5)
        information = (slopes.T * np.exp(log_p(best)).ravel()) @ slopes
        sds = np.sqrt(np.linalg.inv(information + precision).diagonal()[1:])
        changes = {"places": ordered(best[1:]).tolist(), "sds": sds.tolist()}
        return prior.model_copy(update=changes | {"slope": float(np.exp(best[0])), "abnormal": []})

    def probabilities(self, log_q: np.ndarray) -> np.ndarray:
        # MacKay's approximation to a logistic curve averaged over a Gaussian.
        slopes = self.slope / np.sqrt(1 + np.pi / 8 * (self.slope * np.array(self.sds)) ** 2)
        weighted = _between_cuts(slopes * (score_of(log_q)[..., None] - self.places)) * self.shares
        return weighted / weighted.sum(axis=-1, keepdims=True)

    def interval(self, probabilities: np.ndarray, grade: int, coverage: float) -> tuple[int, int]:
        """It also keeps what would be plausible if all grades were equally common."""
        floors = (1 - coverage) * np.array(self.shares) * (probabilities / self.shares).sum()
        return grade_interval(probabilities, floors, grade, coverage)


def _between_cuts(log_odds: np.ndarray) -> np.ndarray:
    above = np.exp(-np.logaddexp(0, -np.minimum.accumulate(log_odds, axis=-1)))
    return -np.diff(above, axis=-1, prepend=1, append=0) + _LEAST_PROBABILITY
