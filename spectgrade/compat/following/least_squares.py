"""Fitting a template, which is a sum of parts with non-negative weights, to a scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from spectgrade.compat.following.sampling import sample_points
from spectgrade.geometry.volume import Volume
from spectgrade.kernels.least_squares import Prior

_LEAST_SEEN, _LEAST_SEEN_FOR_A_STEP = 0.2, 0.15
# These keep a fit solvable when a part is out of view.
_RIDGE, _RIDGE_FOR_A_STEP = 1e-10, 1e-9
# Misfit of anatomy, which no number of counts removes, as a share of the head's uptake.
LEAST_NOISE = 0.03


@dataclass(frozen=True)
class TemplateFit:
    weights: np.ndarray
    explained: float
    """The share of the scan's variance that the weighted template accounts for."""


@dataclass(frozen=True, eq=False)
class Template:
    parts: np.ndarray
    """Images on one lattice, along the first axis."""
    usual_weights: np.ndarray
    affine: np.ndarray
    mask: np.ndarray
    """Where a scan can be expected to resemble it."""
    gradients: np.ndarray
    """Each part's gradient per millimetre inside the mask, shaped (part, 3, point)."""

    def picture(self, weights: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, self.parts, 1).astype(np.float32)

    def fit(self, view: Volume, pose: np.ndarray) -> TemplateFit:
        return self._fit(sample_points(view, pose, self.points))[0]

    def drift(self, view: Volume, jacobian: np.ndarray) -> tuple[TemplateFit, np.ndarray]:
        """Fit the template where it lies, and estimate the parameters that would improve it.

        `jacobian` is how each moves the points, shaped (parameter, 3, point). The estimate is one
        Gauss-Newton step: about right up to the template's resolution, and too low beyond it.
        """
        samples = sample_points(view, np.eye(4), self.points)
        fit, _ = self._fit(samples)
        if not fit.explained > 0:
            return fit, np.full(len(jacobian), np.inf)
        gradient = np.tensordot(fit.weights, self.gradients, 1)
        return fit, self._fit(samples, *-(jacobian * gradient).sum(axis=1))[1]

    def _fit(self, samples: np.ndarray, *effects: np.ndarray) -> tuple[TemplateFit, np.ndarray]:
        """Solve for an offset, non-negative weights of the parts, and free ones of `effects`."""
        rows, seen = np.vstack([*effects, self.parts_inside, samples]), np.isfinite(samples)
        rows = rows if seen.all() else rows.compress(seen, axis=1)
        if seen.mean() < _LEAST_SEEN or not np.ptp(rows[-1]) > 0:
            return TemplateFit(self.usual_weights, 0.0), np.zeros(len(effects))
        rows -= rows.mean(axis=1, keepdims=True)
        products, free = rows @ rows.T, len(effects)
        ridge = np.diag(_RIDGE * (products.diagonal() + _RIDGE))
        solution, miss = _solve(products + ridge, free)
        return TemplateFit(solution[free:], float(1 - miss**2 / products[-1, -1])), solution[:free]

    @cached_property
    def points(self) -> np.ndarray:
        """The mask's points in MNI millimetres, shaped (3, point)."""
        return self.affine[:3, :3] @ self.mask.nonzero() + self.affine[:3, 3:]

    @cached_property
    def parts_inside(self) -> np.ndarray:
        return np.ascontiguousarray(self.parts[:, self.mask], float)


@dataclass(frozen=True)
class GaussNewtonStep:
    parameters: np.ndarray
    weights: np.ndarray
    explained: float
    """The share of the scan's variance that the template will account for."""


def fit_step(
    template: Template,
    samples: np.ndarray,
    jacobian: np.ndarray,
    weights: np.ndarray,
    prior: Prior,
) -> GaussNewtonStep | None:
    """Minimise ‖samples + (jacobian·∇template)·step - parts·weights - c‖²/σ², plus the prior.

    `jacobian` is how each parameter moves the points, shaped (parameter, 3, point). None if too
    little of the template is in view.
    """
    seen = np.isfinite(samples)
    if seen.mean() < _LEAST_SEEN_FOR_A_STEP:
        return None
    gradient = np.tensordot(weights, template.gradients, 1)
    effects = -np.einsum("mdp,dp->mp", jacobian, gradient)
    rows = np.vstack([effects, template.parts_inside, samples])
    if not seen.all():
        rows = rows.compress(seen, axis=1)
    rows -= rows.mean(axis=1, keepdims=True)
    products, free = rows @ rows.T, len(jacobian)
    total = products[-1, -1]
    if not total > 0:
        return None
    products += np.diag(_RIDGE_FOR_A_STEP * (products.diagonal() + _RIDGE_FOR_A_STEP))

    _, miss = _solve(products[free:, free:], 0)
    variance = prior.points_per_blob * (miss**2 / seen.sum() + prior.least_noise**2)
    belief = np.zeros((free, len(products)))
    belief[:, :free], belief[:, -1] = np.eye(free), prior.pull
    solution, _ = _solve(products + variance * belief.T @ prior.precision @ belief, free)
    return GaussNewtonStep(solution[:free], solution[free:], float(1 - miss**2 / total))


def _solve(products: np.ndarray, free: int) -> tuple[np.ndarray, float]:
    """Minimise (x, -1)ᵀ·products·(x, -1), where only the first `free` of x may be negative."""
    triangle = np.linalg.cholesky(products).T
    design, target = triangle[:, :-1], triangle[:, -1]
    # Solve for the non-negative weights by NNLS, then back-substitute for the free parameters.
    bound, miss = optimize.nnls(design[free:, free:], target[free:])
    left_over = target[:free] - design[:free, free:] @ bound
    return np.append(np.linalg.solve(design[:free, :free], left_over), bound), miss
