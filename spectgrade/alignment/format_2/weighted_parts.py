"""What a template is.

It is not one picture but a sum of parts, whose weights are fitted to each scan. A striatum that
has lost its putamen is thus matched to a template that has lost it too, instead of being dragged
toward a normal shape; and a scan without attenuation correction to a template with a dim core.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from spectgrade.alignment.format_2.sampling import sample_points
from spectgrade.geometry.volume import Volume

_LEAST_SEEN = 0.2
# Keeps the fit solvable when a part is out of view.
_RIDGE = 1e-10


@dataclass(frozen=True)
class Fit:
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
    slopes: np.ndarray
    """Each part's gradient per millimetre inside the mask, shaped (part, 3, point)."""

    def picture(self, weights: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, self.parts, 1).astype(np.float32)

    def fit(self, view: Volume, pose: np.ndarray) -> Fit:
        return self._fit(sample_points(view, pose, self.points))[0]

    def drift(self, view: Volume, motions: np.ndarray) -> tuple[Fit, np.ndarray]:
        """The fit where the template lies, and how much of each motion would improve it most.

        `motions` are displacements of the points, shaped (motion, 3, point). The amounts are one
        Gauss-Newton step: about right up to the template's resolution, and too low beyond it.
        """
        samples = sample_points(view, np.eye(4), self.points)
        fit, _ = self._fit(samples)
        if not fit.explained > 0:
            return fit, np.full(len(motions), np.inf)
        slope = np.tensordot(fit.weights, self.slopes, 1)
        return fit, self._fit(samples, *-(motions * slope).sum(axis=1))[1]

    def _fit(self, samples: np.ndarray, *effects: np.ndarray) -> tuple[Fit, np.ndarray]:
        """Least squares with a free offset. The parts' weights may not be negative; effects may."""
        rows, seen = np.vstack([*effects, self.parts_inside, samples]), np.isfinite(samples)
        rows = rows if seen.all() else rows.compress(seen, axis=1)
        if seen.mean() < _LEAST_SEEN or not np.ptp(rows[-1]) > 0:
            return Fit(self.usual_weights, 0.0), np.zeros(len(effects))
        rows -= rows.mean(axis=1, keepdims=True)
        # With rows·rowsᵀ = RᵀR, min ‖R·(amounts, weights, -1)‖ is the same problem in a few rows.
        products = rows @ rows.T
        ridge = np.diag(_RIDGE * (products.diagonal() + _RIDGE))
        triangle = np.linalg.cholesky(products + ridge).T
        free = len(effects)
        of_effects, of_parts, of_samples = triangle[:, :free], triangle[:, free:-1], triangle[:, -1]
        # The effects can cancel the first rows whatever the weights are, so the rest set those.
        weights, miss = optimize.nnls(of_parts[free:], of_samples[free:])
        left_over = of_samples[:free] - of_parts[:free] @ weights
        amounts = np.linalg.solve(of_effects[:free], left_over)
        return Fit(weights, float(1 - miss**2 / products[-1, -1])), amounts

    @cached_property
    def points(self) -> np.ndarray:
        """The mask's points in MNI millimetres, shaped (3, point)."""
        return self.affine[:3, :3] @ self.mask.nonzero() + self.affine[:3, 3:]

    @cached_property
    def parts_inside(self) -> np.ndarray:
        return np.ascontiguousarray(self.parts[:, self.mask], float)
