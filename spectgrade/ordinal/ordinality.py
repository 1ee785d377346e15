"""How well a picture in two dimensions shows the order of its classes (Zine El Abidine et al.)."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

ELLIPSE_LIMIT = stats.chi2.ppf(0.99, 2)
NORMALISATIONS = ("end-class", "per-class")
# Gives a class that lies on a line or at one point a hair-thin ellipse.
_RIDGE = 1e-9


@dataclass(frozen=True)
class Ordinality:
    grades: np.ndarray
    """The ranks that were scored: those with two samples or more, since one has no ellipse."""
    centres: np.ndarray
    covariances: np.ndarray
    intersection: np.ndarray
    """IC_k = Σ_j a_kj·(j - k)², normalised, for the share a_kj of class j inside ellipse k."""
    severe_intersection: bool
    """BS: whether any ellipse holds a sample from two or more grades away."""
    deviation: np.ndarray
    """DFO_k = |k - its place on the greedy path through the centres| / (K - 2). NaN for K = 2."""

    @property
    def mean_deviation(self) -> float:
        return float(self.deviation[1:].mean())


def scorable(ranks: np.ndarray) -> np.ndarray:
    """A mask of the samples whose class has at least two."""
    return np.bincount(ranks)[ranks] >= 2


def ordinality(
    points: np.ndarray, ranks: np.ndarray, normalisation: str = "end-class"
) -> Ordinality:
    """Every class in `ranks` needs two samples, and there must be two classes."""
    grades = np.unique(ranks)
    classes = [points[ranks == grade] for grade in grades]
    centres = np.array([members.mean(axis=0) for members in classes])
    ridge = _RIDGE * np.diag(points.var(axis=0) + (points.var(axis=0) == 0))
    covariances = np.array([np.cov(members.T) + ridge for members in classes])
    inside = np.array(
        [
            [_share_inside(members - centre, covariance) for members in classes]
            for centre, covariance in zip(centres, covariances, strict=True)
        ]
    )
    apart = np.subtract.outer(grades, grades) ** 2
    worst = apart[0].sum() if normalisation == "end-class" else apart.sum(axis=1)
    intersection = (inside * apart).sum(axis=1) / worst
    severe = bool(inside[apart >= 4].any())
    return Ordinality(grades, centres, covariances, intersection, severe, _deviation(centres))


def _share_inside(offsets: np.ndarray, covariance: np.ndarray) -> float:
    distances = (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)
    return float(np.mean(distances <= ELLIPSE_LIMIT))


def _deviation(centres: np.ndarray) -> np.ndarray:
    count = len(centres)
    if count < 3:
        return np.full(count, np.nan)
    path = [0]
    while len(path) < count:
        distances = np.linalg.norm(centres - centres[path[-1]], axis=1)
        distances[path] = np.inf
        path.append(int(distances.argmin()))
    return abs(np.argsort(path) - np.arange(count)) / (count - 2)
