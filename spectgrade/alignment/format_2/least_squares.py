"""One Gauss-Newton step of a template toward a scan, under a Gaussian prior on the motions."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from spectgrade.alignment.format_2.weighted_parts import Template

_LEAST_SEEN = 0.15
# Keeps the fit solvable when a part is out of view.
_RIDGE = 1e-9
# Misfit of anatomy, which no number of counts removes, as a share of the head's uptake.
_LEAST_NOISE = 0.03


@dataclass(frozen=True)
class Prior:
    precision: np.ndarray
    """The inverse covariance of the motions' amounts."""
    pull: np.ndarray
    """The step that would take them to their usual values."""


@dataclass(frozen=True)
class Step:
    amounts: np.ndarray
    """Of each motion."""
    weights: np.ndarray
    """Of the template's parts."""
    explained: float
    """The share of the scan's variance that the template will account for."""


def fit_step(
    template: Template,
    samples: np.ndarray,
    motions: np.ndarray,
    weights: np.ndarray,
    prior: Prior,
    points_per_blob: float,
) -> Step | None:
    """Minimises ‖samples + (motions·∇template)·amounts - parts·weights - c‖²/σ², plus the prior.

    `motions` are displacements of the template's points, shaped (motion, 3, point). Neighbouring
    points share their noise, so σ² is the residuals' variance times `points_per_blob`. None if too
    little of the template is in view.
    """
    seen = np.isfinite(samples)
    if seen.mean() < _LEAST_SEEN:
        return None
    slope = np.tensordot(weights, template.slopes, 1)
    effects = -np.einsum("mdp,dp->mp", motions, slope)
    rows = np.vstack([effects, template.parts_inside, samples])
    if not seen.all():
        rows = rows.compress(seen, axis=1)
    rows -= rows.mean(axis=1, keepdims=True)
    products, free = rows @ rows.T, len(motions)
    total = products[-1, -1]
    if not total > 0:
        return None
    products += np.diag(_RIDGE * (products.diagonal() + _RIDGE))

    _, miss = _solve(products[free:, free:], 0)
    variance = points_per_blob * (miss**2 / seen.sum() + _LEAST_NOISE**2)
    belief = np.zeros((free, len(products)))
    belief[:, :free], belief[:, -1] = np.eye(free), prior.pull
    solution, _ = _solve(products + variance * belief.T @ prior.precision @ belief, free)
    return Step(solution[:free], solution[free:], float(1 - miss**2 / total))


def _solve(products: np.ndarray, free: int) -> tuple[np.ndarray, float]:
    """The x that minimises (x, -1)ᵀ·products·(x, -1), of which all but `free` are not negative."""
    triangle = np.linalg.cholesky(products).T
    design, target = triangle[:, :-1], triangle[:, -1]
    # The free ones can cancel the first rows whatever the others are, so the rest set those.
    bound, miss = optimize.nnls(design[free:, free:], target[free:])
    left_over = target[:free] - design[:free, free:] @ bound
    return np.append(np.linalg.solve(design[:free, :free], left_over), bound), miss
