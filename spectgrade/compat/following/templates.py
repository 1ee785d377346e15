"""The symmetric templates that scans are aligned to, generated from shapes in MNI millimetres.

Stored models rely on them staying as they are.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.spatial.transform import Rotation

from spectgrade.compat.following.least_squares import Template
from spectgrade.compat.following.sampling import smoothed
from spectgrade.geometry.atlas import (
    CAUDATE_BODY,
    CAUDATE_HEAD,
    PUTAMEN_PARTS,
    SCALP,
    STRIATAL_ZONE,
    STRIATUM_CENTRE,
    VISIBLE_CAUDATE,
)
from spectgrade.geometry.shapes import Ellipsoid, pose_matrix
from spectgrade.geometry.volume import Volume

HEAD_CENTRE = (0, -14, 5)
_PAINTING_MM = 4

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


class _Lattice:
    def __init__(self, limits: tuple[tuple[int, int], ...], step_mm: int, fwhm_mm: float) -> None:
        axes = [np.arange(low, high + 1, step_mm, dtype=np.float32) for low, high in limits]
        self.points = np.stack(np.meshgrid(*axes, indexing="ij"))
        self._folded = np.stack([abs(self.points[0]), *self.points[1:]])
        self._step_mm, self._fwhm_mm = step_mm, fwhm_mm

    def radius(self, shape: Ellipsoid) -> np.ndarray:
        return shape.radius(self._folded)

    def paint(self, *shapes: Ellipsoid) -> np.ndarray:
        """Paint the union of shapes and their mirror images, with edges one step wide."""
        depths = [(1 - self.radius(shape)) * min(shape.radii) / self._step_mm for shape in shapes]
        return np.clip(0.5 + np.max(depths, axis=0), 0, 1)

    def blur(self, image: np.ndarray, fwhm_mm: float) -> np.ndarray:
        return smoothed(Volume(image, pose_matrix(stretch=[self._step_mm] * 3)), fwhm_mm).voxels

    def template(
        self, parts: list[tuple[np.ndarray, float]], mask: np.ndarray, mm: int
    ) -> Template:
        every = (slice(None, None, mm // self._step_mm),) * 3
        kept = mask[every]
        images = [self.blur(image, self._fwhm_mm) for image, _ in parts]
        gradients = [
            [way[every][kept] for way in np.gradient(one, self._step_mm)] for one in images
        ]
        return Template(
            np.array([image[every] for image in images], np.float32),
            np.array([weight for _, weight in parts]),
            pose_matrix(self.points[:, 0, 0, 0], stretch=[mm] * 3),
            kept,
            np.array(gradients, float),
        )


def about_striatum(shift: ArrayLike, degrees: ArrayLike) -> np.ndarray:
    """Build a turn about the striatum's centre and then a shift, as SciPy rounds it."""
    back = pose_matrix(np.add(STRIATUM_CENTRE, shift))
    back[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return back @ pose_matrix(np.negative(STRIATUM_CENTRE))


def about_head(**change: ArrayLike) -> np.ndarray:
    """Build a turn or a stretch that leaves the head's centre in place."""
    return pose_matrix(HEAD_CENTRE, **change) @ pose_matrix(np.negative(HEAD_CENTRE))


@cache
def rough_head_template() -> Template:
    return _head(12, 20, with_striatum=True)


@cache
def head_template(*, scalp_optional: bool = False) -> Template:
    """Build the head. With the scalp optional, the brain's edge may pass for the head's."""
    return _head(8, 14, with_striatum=False, scalp_optional=scalp_optional)


@cache
def outline_template(*, scalp_optional: bool = False) -> Template:
    """Thin `head_template` to half of its points, which is as good and twice as fast."""
    whole = head_template(scalp_optional=scalp_optional)
    _, y, z = np.indices(whole.mask.shape)  # Not x, so that it stays symmetric.
    mask = whole.mask & ((y + z) % 2 == 0)
    return replace(whole, mask=mask, gradients=whole.gradients[..., mask[whole.mask]])


@cache
def brain_template(*, rough: bool = False) -> Template:
    """Build the template for a scan that was masked to the brain."""
    whole = outline_template(scalp_optional=True)
    if rough:
        whole = _head(12, 20, with_striatum=True, scalp_optional=True)
    kept = [0, 4, 5, 6]
    return Template(
        whole.parts[kept],
        whole.usual_weights[kept],
        whole.affine,
        whole.mask,
        whole.gradients[kept],
    )


def _head(
    voxel_mm: int, fwhm_mm: float, *, with_striatum: bool, scalp_optional: bool = False
) -> Template:
    lattice = _Lattice(((-108, 108), (-144, 120), (-60, 120)), _PAINTING_MM, fwhm_mm)
    body, skull = lattice.paint(SCALP, *_LOWER_HEAD), lattice.paint(_SKULL)
    brain = lattice.paint(*_BRAIN)
    bone, scalp = skull * (1 - brain), body * (1 - skull) * (1 - brain)
    depth = (1 - lattice.radius(SCALP) ** 2).clip(0)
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
    mask = (lattice.radius(SCALP) < 1.2) & (lattice.points[2] > -44 + 0.15 * lattice.points[1])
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


@cache
def following_template() -> Template:
    lattice = _Lattice(((-48, 48), (-36, 44), (-26, 34)), 2, fwhm_mm=10)
    x, y, _ = lattice.points
    caudate = np.maximum(lattice.paint(VISIBLE_CAUDATE), 0.4 * lattice.paint(CAUDATE_BODY))
    putamen = lattice.paint(*PUTAMEN_PARTS)
    front = putamen * np.interp(y, (0, 14), (0, 1))
    most = putamen * np.interp(y, (-12, 4), (0, 1))
    # Loss moves from the back to the front, so no part has a putamen's tail without its head.
    # Nor has any a caudate quite alone, which could slide onto the putamen's head and pass for it.
    stages = [part + 0.9 * caudate for part in (0.3 * front, front, most, putamen)]
    sharp = [stage * side for stage in stages for side in (x < 0, x > 0)]
    # Each also comes blurred, or a camera's resolution would pass for a displacement.
    parts = [(part, 0.25) for one in sharp for part in (one, lattice.blur(one, 15))]
    parts += [(lattice.paint(*_DIENCEPHALON), 0.3), (-lattice.paint(*_VENTRICLES), 0.6)]
    return lattice.template(parts, lattice.radius(STRIATAL_ZONE) < 0.9, _PAINTING_MM)


def caudate_share() -> np.ndarray:
    """Say how far each point of `following_template` goes with the caudate, from 0 to 1."""
    x, y, z = following_template().points
    points = np.stack([abs(x), y, z])

    def distance_mm(*shapes: Ellipsoid) -> np.ndarray:
        return np.min([(one.radius(points) - 1) * min(one.radii) for one in shapes], axis=0)

    return special.expit(
        (distance_mm(*PUTAMEN_PARTS) - distance_mm(VISIBLE_CAUDATE, CAUDATE_BODY)) / 5
    )
