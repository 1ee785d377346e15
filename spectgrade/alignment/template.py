"""The symmetric template that scans are aligned to, generated from shapes in MNI millimetres.

It is not one picture but a sum of parts, whose weights are fitted to each scan. A striatum that
has lost its putamen is thus matched to a template that has lost it too, instead of being dragged
toward a normal shape; and a scan without attenuation correction to a template with a dim core.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from spectgrade.geometry.atlas import CAUDATE_BODY, CAUDATE_HEAD, PUTAMEN_PARTS
from spectgrade.geometry.mni import mni_coordinates
from spectgrade.geometry.shapes import Ellipsoid, pose_matrix
from spectgrade.geometry.volume import Volume, sample_points, smoothed

HEAD_CENTRE = (0, -14, 5)
STRIATUM_CENTRE = (0, 6, 3)
_PAINTING_MM = 4
_LEAST_SEEN = 0.2
# Keeps the fit solvable when a part is out of view.
_RIDGE = 1e-10

_SCALP = Ellipsoid((0, -15, 2), (86, 106, 91), (-11, 0, 0))
_SKULL = Ellipsoid((0, -16, 8), (78, 97, 77), (-9, 0, 0))
_LOWER_HEAD = (Ellipsoid((0, 25, -60), (68, 66, 70)), Ellipsoid((0, -30, -100), (64, 66, 100)))
_BRAIN = (
    Ellipsoid((0, -17, 14), (69, 86, 61), (-5, 0, 0)),
    Ellipsoid((42, -10, -20), (23, 40, 22)),
    Ellipsoid((0, -58, -33), (50, 32, 23)),
    Ellipsoid((0, -26, -30), (14, 14, 32)),
)
_VENTRICLES = (
    Ellipsoid((7, -6, 20), (6, 30, 6), (-8, 0, 10)),
    Ellipsoid((25, -42, 12), (6, 13, 11)),
)
_DIENCEPHALON = (Ellipsoid((10, -18, 6), (9, 13, 9)), Ellipsoid((0, -20, -10), (11, 10, 9)))
_ACCUMBENS = Ellipsoid((12, 14, -5), (6, 8, 5.5))
STRIATAL_ZONE = Ellipsoid((20, 4, 4), (26, 36, 26))


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray
    explained: float
    """The share of the scan's variance that the weighted template accounts for."""


@dataclass(frozen=True)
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
        rows, seen = np.vstack([*effects, self._parts_inside, samples]), np.isfinite(samples)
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
    def _parts_inside(self) -> np.ndarray:
        return np.ascontiguousarray(self.parts[:, self.mask], float)


class _Lattice:
    def __init__(self, limits: tuple[tuple[int, int], ...], step_mm: int, fwhm_mm: float) -> None:
        axes = [np.arange(low, high + 1, step_mm, dtype=np.float32) for low, high in limits]
        self.points = np.stack(np.meshgrid(*axes, indexing="ij"))
        self._folded = np.stack([abs(self.points[0]), *self.points[1:]])
        self._step_mm, self._fwhm_mm = step_mm, fwhm_mm

    def radius(self, shape: Ellipsoid) -> np.ndarray:
        return shape.radius(self._folded)

    def paint(self, *shapes: Ellipsoid) -> np.ndarray:
        """The union of shapes and their mirror images, with edges one step wide."""
        depths = [(1 - self.radius(shape)) * min(shape.radii) / self._step_mm for shape in shapes]
        return np.clip(0.5 + np.max(depths, axis=0), 0, 1)

    def template(
        self, parts: list[tuple[np.ndarray, float]], mask: np.ndarray, mm: int
    ) -> Template:
        every = (slice(None, None, mm // self._step_mm),) * 3
        grid, kept = pose_matrix(stretch=[self._step_mm] * 3), mask[every]
        images = [smoothed(Volume(image, grid), self._fwhm_mm).voxels for image, _ in parts]
        slopes = [[way[every][kept] for way in np.gradient(one, self._step_mm)] for one in images]
        return Template(
            np.array([image[every] for image in images], np.float32),
            np.array([weight for _, weight in parts]),
            pose_matrix(self.points[:, 0, 0, 0], stretch=[mm] * 3),
            kept,
            np.array(slopes, float),
        )


@cache
def striatal_zone() -> np.ndarray:
    """The striata and their surroundings, as a mask on the MNI grid."""
    x, y, z = mni_coordinates()
    return STRIATAL_ZONE.contains(np.stack([abs(x), y, z]))


def about_head(**change: ArrayLike) -> np.ndarray:
    """A turn or a stretch that leaves the head's centre in place."""
    return pose_matrix(HEAD_CENTRE, **change) @ pose_matrix(np.negative(HEAD_CENTRE))


@cache
def rough_head_template() -> Template:
    return _head(12, 20, with_striatum=True)


@cache
def head_template(*, scalp_optional: bool = False) -> Template:
    """With the scalp optional, the brain's edge may be taken for the head's, or the reverse."""
    return _head(8, 14, with_striatum=False, scalp_optional=scalp_optional)


def _head(
    voxel_mm: int, fwhm_mm: float, *, with_striatum: bool, scalp_optional: bool = False
) -> Template:
    lattice = _Lattice(((-108, 108), (-144, 120), (-60, 120)), _PAINTING_MM, fwhm_mm)
    body, skull = lattice.paint(_SCALP, *_LOWER_HEAD), lattice.paint(_SKULL)
    brain = lattice.paint(*_BRAIN)
    bone, scalp = skull * (1 - brain), body * (1 - skull) * (1 - brain)
    depth = (1 - lattice.radius(_SCALP) ** 2).clip(0)
    parts = [
        (brain if scalp_optional else brain + 0.45 * scalp + 0.25 * bone, 0.7),
        (scalp + brain, 0.2),
        (scalp + bone + brain, 0.1),
        (-depth, 0.1),
        (-lattice.paint(*_VENTRICLES), 0.6),
        (lattice.paint(CAUDATE_HEAD, _ACCUMBENS, PUTAMEN_PARTS[0]), 2.0),
        (lattice.paint(*_DIENCEPHALON), 0.3),
    ]
    # Uptake in the nose, mouth and salivary glands is anyone's guess.
    mask = (lattice.radius(_SCALP) < 1.2) & (lattice.points[2] > -44 + 0.15 * lattice.points[1])
    if not with_striatum:
        mask &= lattice.radius(STRIATAL_ZONE) > 1
    return lattice.template(parts, mask, voxel_mm)


@cache
def striatum_template(*, sides_alike: bool = False) -> Template:
    lattice = _Lattice(((-48, 48), (-36, 44), (-26, 34)), 2, fwhm_mm=12)
    x, y, _ = lattice.points
    caudate = np.maximum(lattice.paint(CAUDATE_HEAD), 0.7 * lattice.paint(CAUDATE_BODY, _ACCUMBENS))
    putamen = lattice.paint(*PUTAMEN_PARTS)
    front = putamen * np.interp(y, (-8, 12), (0, 1))
    sides = [np.ones(x.shape, bool)] if sides_alike else [x < 0, x > 0]
    # Loss moves from the back to the front, so no part has a putamen's tail without its head.
    stages = [caudate, front + 0.9 * caudate, putamen + 0.9 * caudate]
    parts = [(stage * side, 1.0) for stage in stages for side in sides]
    parts += [(lattice.paint(*_DIENCEPHALON), 0.3), (-lattice.paint(*_VENTRICLES), 0.6)]
    return lattice.template(parts, lattice.radius(STRIATAL_ZONE) < 1, _PAINTING_MM)
