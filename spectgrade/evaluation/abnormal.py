"""Abnormal against normal, in a clinic's terms. Positive means any grade above 0.

The intervals are not the bootstrap's, which claims certainty whenever a sample has no error.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from spectgrade.evaluation.cases import Cases

_Z = 1.959964

Interval = list[float] | None


@dataclass(frozen=True)
class _Rate:
    share: float
    n: float
    """As many independent scans would tell as much."""

    @classmethod
    def of(cls, hits: np.ndarray, patients: np.ndarray) -> "_Rate":
        if not len(hits):
            return cls(np.nan, np.nan)
        share, own = hits.mean(), np.unique(patients, return_inverse=True)[1]
        variance = (np.bincount(own, hits - share) ** 2).sum() / len(hits) ** 2
        n = share * (1 - share) / variance if variance > 1e-20 else own.max() + 1
        return cls(float(share), float(min(n, len(hits))))

    @property
    def wilson(self) -> np.ndarray:
        spread = _Z * np.sqrt(self.share * (1 - self.share) / self.n + (_Z / self.n / 2) ** 2)
        middle = self.share + _Z**2 / self.n / 2
        return ((middle + np.array([-spread, spread])) / (1 + _Z**2 / self.n)).clip(0, 1)

    @property
    def opposite(self) -> "_Rate":
        return _Rate(1 - self.share, self.n)


@np.errstate(divide="ignore", invalid="ignore")
def _quotient(above: _Rate, below: _Rate) -> np.ndarray:
    """A likelihood ratio and its limits, by the log method (Simel et al. 1991)."""
    shares, n = np.array([(rate.share, rate.n) for rate in (above, below)]).T
    value, counts = shares[0] / shares[1], shares * n
    if (shares % 1 == 0).any():  # Haldane's correction, for an empty cell.
        counts, n = counts + 0.5, n + 1
    middle = np.log(counts[0] / n[0] / (counts[1] / n[1]))
    low, high = np.exp(middle + _Z * np.sqrt((1 / counts - 1 / n).sum()) * np.array([-1, 1]))
    return np.array([value, np.minimum(low, value), np.maximum(high, value)])


@np.errstate(divide="ignore", invalid="ignore")
def abnormal_against_normal(
    cases: Cases, prevalence: float | None
) -> tuple[dict[str, float], dict[str, Interval]]:
    """Predictive values (Mercaldo et al. 2007) are at `prevalence`, or at the cases' own."""
    abnormal, called = cases.true > 0, cases.predicted > 0
    found = _Rate.of(called[abnormal], cases.patients[abnormal])
    cleared = _Rate.of(~called[~abnormal], cases.patients[~abnormal])
    prevalence = float(abnormal.mean()) if prevalence is None else prevalence
    positive, negative = _quotient(found, cleared.opposite), _quotient(found.opposite, cleared)
    rows = {
        "sensitivity": np.append(found.share, found.wilson),
        "specificity": np.append(cleared.share, cleared.wilson),
        "ppv": special.expit(special.logit(prevalence) + np.log(positive)),
        "npv": special.expit(-special.logit(prevalence) - np.log(negative))[[0, 2, 1]],
        "lr_positive": positive,
        "lr_negative": negative,
    }
    values = {name: float(row[0]) for name, row in rows.items()}
    spans = {
        name: row[1:].tolist() if np.isfinite(row).all() else None for name, row in rows.items()
    }
    return values | {"prevalence": prevalence}, spans
