"""A parametric head, painted into a scanner's voxels. Brain uptake is about 1."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spectgrade.geometry.shapes import MIRROR, Ellipsoid, pose_matrix
from spectgrade.simulation.disease import Patient

_HEAD = Ellipsoid((0, -14, 6), (83, 104, 87))
_FACE_AND_NECK = (Ellipsoid((0, 30, -62), (66, 62, 68)), Ellipsoid((0, -28, -110), (60, 62, 110)))
_SKULL = Ellipsoid((0, -15, 10), (76, 96, 75))
_CEREBRUM = Ellipsoid((0, -17, 16), (68, 87, 60))
_WHITE_MATTER = Ellipsoid((0, -16, 22), (46, 64, 34))
_FISSURE = Ellipsoid((0, -17, 44), (2, 88, 34))
_CEREBELLUM = Ellipsoid((0, -60, -34), (50, 30, 22))
_BRAINSTEM = Ellipsoid((0, -27, -34), (13, 13, 32))
_MIDBRAIN = Ellipsoid((0, -20, -10), (11, 10, 9))
_NASAL_MUCOSA = Ellipsoid((0, 52, -48), (10, 24, 16))

# Paired structures are given on the right.
_TEMPORAL_LOBE = Ellipsoid((43, -8, -22), (21, 38, 20))
_THALAMUS = Ellipsoid((11, -18, 7), (9, 14, 9))
_VENTRICLE = (
    Ellipsoid((8, -6, 21), (5, 31, 6), (-8, 0, 10)),
    Ellipsoid((25, -42, 11), (6, 14, 11), (0, 0, 20)),
)
_SALIVARY_GLANDS = (
    Ellipsoid((58, -12, -66), (11, 15, 22)),
    Ellipsoid((32, 18, -112), (11, 15, 12)),
)

# Not the measuring regions: those never fit a real patient exactly either.
_PUTAMEN = (
    Ellipsoid((22, 10, -2), (7, 9.5, 11), (0, 10, 25)),
    Ellipsoid((26.5, -1, 2), (6, 11, 12), (0, 0, 18)),
    Ellipsoid((29.5, -12, 3), (4.5, 10.5, 9), (10, 0, 6)),
)
_CAUDATE = (
    Ellipsoid((12.5, 15, 5), (6, 9.5, 10), (10, 20, -15)),
    Ellipsoid((14, 4, 15), (4.5, 12, 6), (-30, 0, 0)),
    Ellipsoid((16, -13, 21), (2.5, 11, 3), (-8, 0, 10)),
)
_ACCUMBENS = Ellipsoid((12, 13, -7), (6, 7, 4.5))


@dataclass(frozen=True)
class Phantom:
    activity: np.ndarray
    tissue: np.ndarray
    """The share of each voxel that is inside the body, and so attenuates."""


def paint_phantom(
    patient: Patient, shape: tuple[int, ...], voxel_to_mni: np.ndarray, rng: np.random.Generator
) -> Phantom:
    canvas = _Canvas(shape, voxel_to_mni)
    atrophy = rng.lognormal((patient.age - 65) / 120, 0.2)
    tissue = _paint_head(canvas, rng)
    _paint_brain(canvas, atrophy, rng)
    canvas.activity *= _patchiness(shape, rng)
    glands = rng.lognormal(0.6, 0.55)
    size = rng.lognormal(0, 0.04, 3)
    offset = rng.normal((1.5 * (atrophy - 1), 0, 0), 0.7)
    for side, to_side in (("left", MIRROR), ("right", np.eye(4))):
        for gland in _SALIVARY_GLANDS:
            canvas.fill(to_side @ gland.matrix, glands * rng.lognormal(0, 0.15))
        _paint_striatum(canvas, patient.binding[side], to_side @ pose_matrix(offset), size, rng)
    return Phantom(canvas.activity, tissue)


class _Canvas:
    def __init__(self, shape: tuple[int, ...], voxel_to_mni: np.ndarray) -> None:
        self.activity = np.zeros(shape, np.float32)
        self.voxel_to_mni = voxel_to_mni

    def fill(self, ellipsoid: np.ndarray, uptake: float) -> None:
        box, share = self._cover(ellipsoid)
        self.activity[box] += share * (uptake - self.activity[box])

    def union(self, ellipsoids: list[np.ndarray]) -> np.ndarray:
        covered = np.zeros_like(self.activity)
        for box, share in map(self._cover, ellipsoids):
            np.maximum(covered[box], share, out=covered[box])
        return covered

    def _cover(self, ellipsoid: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
        """A box of voxels around an ellipsoid, and the share of each that lies inside it."""
        to_voxel = np.linalg.inv(self.voxel_to_mni) @ ellipsoid
        reach = np.linalg.norm(to_voxel[:3, :3], axis=1) + 1.5
        start, stop = np.clip(to_voxel[:3, 3] + [-reach, reach + 1], 0, self.activity.shape)
        box = tuple(slice(int(low), int(high)) for low, high in zip(start, stop, strict=True))
        i, j, k = (axis.astype(np.float32) for axis in np.ogrid[box])
        to_ball = np.linalg.inv(to_voxel)[:3].astype(np.float32)
        squares = [(a * i + b * j + d + c * k) ** 2 for a, b, c, d in to_ball]
        radius = np.sqrt(sum(squares)) + 1e-6
        steepness = (to_ball[:, :3] ** 2).sum(axis=1)
        slope = np.sqrt(sum(s * square for s, square in zip(steepness, squares, strict=True)))
        voxels_inside = (1 - radius) * radius / (slope + 1e-9)
        return box, np.clip(0.5 + voxels_inside, 0, 1)


def _paint_head(canvas: _Canvas, rng: np.random.Generator) -> np.ndarray:
    build = pose_matrix(stretch=rng.normal(1, 0.015, 3))
    tissue = canvas.union([build @ part.matrix for part in (_HEAD, *_FACE_AND_NECK)])
    canvas.activity += tissue * rng.uniform(0.5, 0.85)
    canvas.fill(build @ _SKULL.matrix, rng.uniform(0.25, 0.45))
    canvas.fill(_NASAL_MUCOSA.matrix, rng.lognormal(0.1, 0.35))
    return tissue


def _paint_brain(canvas: _Canvas, atrophy: float, rng: np.random.Generator) -> None:
    canvas.fill(_CEREBRUM.matrix @ pose_matrix(stretch=rng.normal(1, 0.015, 3)), 1)
    canvas.fill(_WHITE_MATTER.matrix, rng.normal(0.97, 0.05))
    canvas.fill(_FISSURE.matrix @ pose_matrix(stretch=(atrophy, 1, 1)), 0.4)
    canvas.fill(_CEREBELLUM.matrix, rng.normal(0.9, 0.05))
    canvas.fill(_BRAINSTEM.matrix, 1.1)
    # The tracer also binds to serotonin transporters, in the midbrain and the thalamus.
    serotonin = rng.lognormal(0, 0.3)
    canvas.fill(_MIDBRAIN.matrix, 1 + 0.9 * serotonin)
    for to_side in (MIRROR, np.eye(4)):
        canvas.fill(to_side @ _TEMPORAL_LOBE.matrix, 1)
        canvas.fill(to_side @ _THALAMUS.matrix, 1 + 0.35 * serotonin)
        for part in _VENTRICLE:
            canvas.fill(to_side @ part.matrix @ pose_matrix(stretch=(atrophy, 1, atrophy)), 0.1)


def _patchiness(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 2.5, mode="wrap")
    return 1 + 0.05 * field / field.std()


def _paint_striatum(
    canvas: _Canvas,
    binding: dict[str, float],
    place: np.ndarray,
    size: np.ndarray,
    rng: np.random.Generator,
) -> None:
    def nucleus(*parts: Ellipsoid) -> np.ndarray:
        quirks = pose_matrix(rng.normal(0, 0.04, 3), stretch=size * rng.lognormal(0, 0.02, 3))
        return canvas.union([place @ part.matrix @ quirks for part in parts])

    putamen = nucleus(*_PUTAMEN)
    inside = np.nonzero(putamen)
    y = canvas.voxel_to_mni[1, :3] @ inside + canvas.voxel_to_mni[1, 3]
    putamen[inside] *= np.interp(
        y, (-8, 12), (binding["posterior_putamen"], binding["anterior_putamen"])
    )
    caudate = nucleus(*_CAUDATE) * binding["caudate"]
    accumbens = nucleus(_ACCUMBENS) * (0.5 * binding["caudate"])
    canvas.activity += np.maximum.reduce([putamen, caudate, accumbens])
