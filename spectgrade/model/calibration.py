"""From the networks' output to probabilities: calibrated out of fold, or by readers' thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from spectgrade.errors import SpectgradeError
from spectgrade.model.stored_keys import Stored
from spectgrade.ordinal.decision import conformal_thresholds, grade_interval, prior_offsets

# Keeps one confidently wrong scan, or the cloglog link's tail, from deciding the fit.
_LEAST_LOG_PROBABILITY = -30.0
# The weight of the prior belief that the networks are right apart from the rebalancing.
_PRIOR_PRECISION = 1.0

_LEAST_LOG_FOR_ODDS = -40.0
_LEAST_PROBABILITY = 1e-9
# How far other readers' thresholds may lie, in grades: all of them together, and each alone.
_COMMON_SD, _OWN_SD = 0.4, 0.4
# A score is less sharp on other scans than on those that it was learned from.
_SLOPE_KEPT, _LOG_SLOPE_SD = 0.8, 0.3
# In log-odds, for a scale whose single threshold does not tell.
_USUAL_GRADE_WIDTH = 5.0
_NARROWEST_GRADE = 0.1


class Calibration(Stored, allow_inf_nan=False):
    """p = softmax(inverse_temperature · log q + offsets), for the networks' output q."""

    inverse_temperature: float
    offsets: list[float]
    class_priors: list[float]
    """Each grade's share of the scans that this was fitted on."""
    conformal_thresholds: list[float]
    """The probability below which each grade is ruled out."""
    abnormal: list[float] = []
    """`p_abnormal` of abnormal patients whom the networks had not seen, in rising order."""

    @classmethod
    def fit(
        cls,
        log_q: np.ndarray,
        ranks: np.ndarray,
        *,
        rebalanced: bool,
        coverage: float,
        patients: np.ndarray | None = None,
    ) -> Self:
        """Fit the calibration to `log_q`, from networks that never saw these scans."""
        truth = np.eye(log_q.shape[1])[ranks]
        class_priors = truth.mean(axis=0)
        prior = np.append(1.0, prior_offsets(class_priors, rebalanced=rebalanced))

        def penalised_loss(guess: np.ndarray) -> float:
            log_p = _log_probabilities(log_q, guess[0], guess[1:])
            return -(truth * log_p).sum() + _PRIOR_PRECISION / 2 * ((guess - prior) ** 2).sum()

        bounds = [(0.05, None), *[(None, None)] * len(class_priors)]
        inverse_temperature, *offsets = scipy.optimize.minimize(
            penalised_loss, prior, bounds=bounds
        ).x.tolist()
        probabilities = np.exp(_log_probabilities(log_q, inverse_temperature, np.array(offsets)))
        thresholds = conformal_thresholds(probabilities, ranks, coverage)
        patients = np.arange(len(ranks)) if patients is None else patients
        abnormal = of_abnormal_patients(probabilities[:, 1:].sum(axis=1), ranks, patients)
        return cls(
            inverse_temperature=inverse_temperature,
            offsets=offsets,
            class_priors=class_priors.tolist(),
            conformal_thresholds=thresholds.tolist(),
            abnormal=abnormal,
        )

    def probabilities(self, log_q: np.ndarray) -> np.ndarray:
        return np.exp(_log_probabilities(log_q, self.inverse_temperature, np.array(self.offsets)))

    def interval(self, probabilities: np.ndarray, grade: int, coverage: float) -> tuple[int, int]:
        return grade_interval(probabilities, np.array(self.conformal_thresholds), grade, coverage)


def _log_probabilities(
    log_q: np.ndarray, inverse_temperature: float, offsets: np.ndarray
) -> np.ndarray:
    logits = inverse_temperature * log_q.clip(_LEAST_LOG_PROBABILITY) + offsets
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def of_abnormal_patients(
    p_abnormal: np.ndarray, ranks: np.ndarray, patients: np.ndarray
) -> list[float]:
    """Take one `p_abnormal` of each abnormal patient, and sort them into rising order."""
    rows = np.flatnonzero(ranks > 0)
    _, first = np.unique(patients[rows], return_index=True)
    return np.sort(p_abnormal[rows[first]]).tolist()


@dataclass(frozen=True)
class OperatingPoint:
    """The k-th lowest of n values, which new ones reach with a share that is Beta(n + 1 - k, k)."""

    threshold: float
    k: int
    n: int

    @classmethod
    def of(cls, abnormal: Sequence[float], sensitivity: float) -> "OperatingPoint":
        if not abnormal:
            raise SpectgradeError(
                "grading.rule=sensitivity needs out-of-fold abnormal scans, and this model has "
                "none. Adapt it on graded scans, or train one."
            )
        k = int(np.clip(round((1 - sensitivity) * (len(abnormal) + 1)), 1, len(abnormal)))
        return cls(abnormal[k - 1], k, len(abnormal))

    @property
    def sensitivity(self) -> float:
        return 1 - self.k / (self.n + 1)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = scipy.special.betaincinv(self.n + 1 - self.k, self.k, [0.025, 0.975])
        return low, high

    def __str__(self) -> str:
        low, high = self.limits
        return (
            f"Abnormal from a probability of {self.threshold:.3g}, for a sensitivity of "
            f"{self.sensitivity:.0%} (95% interval {low:.0%} to {high:.0%}, from {self.n} "
            "out-of-fold abnormal patients)."
        )


def cut_log_odds(log_p: np.ndarray) -> np.ndarray:
    """Compute the log-odds of lying above each cut of the scale."""
    log_p = log_p.clip(_LEAST_LOG_FOR_ODDS)
    up_to = np.logaddexp.accumulate(log_p, axis=-1)
    from_on = np.flip(np.logaddexp.accumulate(np.flip(log_p, -1), axis=-1), -1)
    return from_on[..., 1:] - up_to[..., :-1]


def score_of(log_q: np.ndarray) -> np.ndarray:
    """Reduce log-probabilities to one score. For a cumulative link, its own less a constant."""
    return cut_log_odds(log_q).mean(axis=-1)


class Thresholds(Stored, allow_inf_nan=False):
    """Readers' thresholds on a model's score, from so few scans that they stay uncertain.

    P(y > k) = σ(slope·(score - θ_k)), under equal class priors, with θ_k ~ N(cut_point_k, sd_k²).
    """

    slope: float
    cut_points: list[float]
    sds: list[float]
    class_priors: list[float]
    """The shares of the grades that the probabilities are for."""
    abnormal: list[float] = []
    """As in `Calibration`."""

    @classmethod
    def like(cls, calibration: "Calibration | Thresholds", log_q: np.ndarray) -> "Thresholds":
        """Find a calibration's cut-points, as far as these scans show them."""
        if isinstance(calibration, Thresholds):
            return calibration
        with np.errstate(divide="ignore"):
            balanced = np.log(calibration.probabilities(log_q) / calibration.class_priors)
        odds = cut_log_odds(balanced)
        guesses = score_of(log_q)[:, None] - odds / calibration.inverse_temperature
        nearness = (1 + odds**2) ** -2
        cut_points = np.sort(np.average(guesses, axis=0, weights=nearness))
        return cls(
            slope=calibration.inverse_temperature,
            cut_points=cut_points.tolist(),
            sds=[0] * len(cut_points),
            class_priors=calibration.class_priors,
        )

    @property
    def grade_width(self) -> float:
        width = np.diff(self.cut_points).mean() if len(self.cut_points) > 1 else 0
        return float(width) or _USUAL_GRADE_WIDTH / self.slope

    def on_scale_of(self, n_grades: int) -> Self:
        """Move to another scale: normal ends where it did, and the others share the rest."""
        if n_grades == len(self.class_priors):
            return self
        span = self.cut_points[-1] + self.grade_width - self.cut_points[0]
        cut_points = self.cut_points[0] + span * np.arange(n_grades - 1) / (n_grades - 1)
        abnormal = [(1 - self.class_priors[0]) / (n_grades - 1)] * (n_grades - 1)
        sds = [_OWN_SD * self.grade_width] * len(cut_points)
        changes = {
            "cut_points": cut_points.tolist(),
            "sds": sds,
            "class_priors": [self.class_priors[0], *abnormal],
        }
        return self.model_copy(update=changes)

    def refitted(self, log_q: np.ndarray, votes: np.ndarray) -> Self:
        """Fit to readers' `votes`, each scan's shares of the grades, with these as the prior.

        The likelihood allows for how many scans of each grade were picked, so they need not be in
        the population's mix, and a grade without any keeps about the prior's thresholds.
        """
        n_grades = votes.shape[1]
        prior, scores, width = self.on_scale_of(n_grades), score_of(log_q), self.grade_width
        log_counts = np.log(votes.sum(axis=0) + 0.5)
        mean = np.array([np.log(_SLOPE_KEPT * prior.slope), *prior.cut_points])
        covariance = np.zeros((n_grades, n_grades))
        covariance[0, 0] = _LOG_SLOPE_SD**2
        covariance[1:, 1:] = width**2 * (_COMMON_SD**2 + _OWN_SD**2 * np.eye(n_grades - 1))
        precision = np.linalg.inv(covariance)

        def ordered(cut_points: np.ndarray) -> np.ndarray:
            gaps = np.diff(cut_points).clip(_NARROWEST_GRADE * width)
            return cut_points[0] + np.append(0, gaps.cumsum())

        def log_p(guess: np.ndarray) -> np.ndarray:
            odds = np.exp(guess[0]) * (scores[:, None] - ordered(guess[1:]))
            return scipy.special.log_softmax(np.log(between_cuts(odds)) + log_counts, axis=1)

        def cost(guess: np.ndarray) -> float:
            misfit = -(votes * log_p(guess)).sum()
            return misfit + (guess - mean) @ precision @ (guess - mean) / 2

        best = scipy.optimize.minimize(cost, mean).x
        slopes = scipy.optimize.approx_fprime(best, lambda guess: log_p(guess).ravel(), 1e-5)
        information = (slopes.T * np.exp(log_p(best)).ravel()) @ slopes
        sds = np.sqrt(np.linalg.inv(information + precision).diagonal()[1:])
        changes = {"cut_points": ordered(best[1:]).tolist(), "sds": sds.tolist()}
        return prior.model_copy(update=changes | {"slope": float(np.exp(best[0])), "abnormal": []})

    def probabilities(self, log_q: np.ndarray) -> np.ndarray:
        # MacKay's approximation to a logistic curve averaged over a Gaussian.
        slopes = self.slope / np.sqrt(1 + np.pi / 8 * (self.slope * np.array(self.sds)) ** 2)
        weighted = (
            between_cuts(slopes * (score_of(log_q)[..., None] - self.cut_points))
            * self.class_priors
        )
        return weighted / weighted.sum(axis=-1, keepdims=True)

    def interval(self, probabilities: np.ndarray, grade: int, coverage: float) -> tuple[int, int]:
        """Find the interval. It also keeps what would be plausible under equal class priors."""
        thresholds = (
            (1 - coverage) * np.array(self.class_priors) * (probabilities / self.class_priors).sum()
        )
        return grade_interval(probabilities, thresholds, grade, coverage)


def between_cuts(log_odds: np.ndarray) -> np.ndarray:
    above = np.exp(-np.logaddexp(0, -np.minimum.accumulate(log_odds, axis=-1)))
    return -np.diff(above, axis=-1, prepend=1, append=0) + _LEAST_PROBABILITY


def log_between_cuts(log_odds: np.ndarray) -> np.ndarray:
    """Invert `cut_log_odds`, without the loss of precision in the tails that subtracting has."""
    edge = np.full((*log_odds.shape[:-1], 1), np.inf)
    lower, upper = np.append(edge, log_odds, axis=-1), np.append(log_odds, -edge, axis=-1)
    width = np.log(-np.expm1(-(lower - upper).clip(_LEAST_PROBABILITY)))
    return width - np.logaddexp(0, -lower) - np.logaddexp(0, upper)
