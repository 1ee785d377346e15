"""Turning the networks' output, which rebalancing distorts, into probabilities."""

from typing import Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict

from spectgrade.model.operating_point import of_abnormal_patients
from spectgrade.ordinal.decision import conformal_floors, grade_interval, prior_offsets

# Keeps one confidently wrong scan, or the cloglog link's tail, from deciding the fit.
_LEAST_LOG_PROBABILITY = -30.0
# The weight of the prior belief that the networks are right apart from the rebalancing.
_PRIOR_PRECISION = 1.0


class Calibration(BaseModel):
    """p = softmax(sharpness · log q + offsets), for the networks' output q."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sharpness: float
    offsets: list[float]
    shares: list[float]
    """Of each grade among the scans that this was fitted on."""
    floors: list[float]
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
        """`log_q` must come from networks that never saw these scans."""
        truth = np.eye(log_q.shape[1])[ranks]
        shares = truth.mean(axis=0)
        prior = np.append(1.0, prior_offsets(shares, rebalanced=rebalanced))

        def penalised_loss(guess: np.ndarray) -> float:
            log_p = _log_probabilities(log_q, guess[0], guess[1:])
            return -(truth * log_p).sum() + _PRIOR_PRECISION / 2 * ((guess - prior) ** 2).sum()

        bounds = [(0.05, None), *[(None, None)] * len(shares)]
        sharpness, *offsets = scipy.optimize.minimize(
            penalised_loss, prior, bounds=bounds
        ).x.tolist()
        probabilities = np.exp(_log_probabilities(log_q, sharpness, np.array(offsets)))
        floors = conformal_floors(probabilities, ranks, coverage)
        patients = np.arange(len(ranks)) if patients is None else patients
        abnormal = of_abnormal_patients(probabilities[:, 1:].sum(axis=1), ranks, patients)
        return cls(
            sharpness=sharpness,
            offsets=offsets,
            shares=shares.tolist(),
            floors=floors.tolist(),
            abnormal=abnormal,
        )

    def probabilities(self, log_q: np.ndarray) -> np.ndarray:
        return np.exp(_log_probabilities(log_q, self.sharpness, np.array(self.offsets)))

    def interval(self, probabilities: np.ndarray, grade: int, coverage: float) -> tuple[int, int]:
        return grade_interval(probabilities, np.array(self.floors), grade, coverage)


def _log_probabilities(log_q: np.ndarray, sharpness: float, offsets: np.ndarray) -> np.ndarray:
    logits = sharpness * log_q.clip(_LEAST_LOG_PROBABILITY) + offsets
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
