"""One patient's visit: lying in the camera, being scanned, and being aligned imperfectly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from spectgrade.alignment.pose import AlignedVolume
from spectgrade.geometry.mni import MNI_AFFINE, resample_to_mni
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.geometry.volume import Volume
from spectgrade.simulation.anatomy import Anatomy, mean_head
from spectgrade.simulation.disease import Patient
from spectgrade.simulation.ellipsoids import USUAL_SIZE, paint_ellipsoids
from spectgrade.simulation.phantom import Phantom, paint_anatomy
from spectgrade.simulation.scanner import Camera, acquire, draw_camera, reconstruct, scanner_grid

_MAX_TILT_DEGREES = 35
_HEAD_CENTRE = (0, -14, 2)
_SLAB_UNDER_MM = 150
_BRAIN_ONLY_SHARE = 0.04


@dataclass(frozen=True)
class SimulatedHead:
    """What a patient's uptake is drawn on."""

    paint: Callable[[Patient, tuple[int, ...], np.ndarray, np.random.Generator], Phantom]
    sizes: np.ndarray
    name: str = ""
    """Of the user's label map."""

    @classmethod
    def of(cls, anatomy: Anatomy) -> "SimulatedHead":
        return cls(partial(paint_anatomy, anatomy), anatomy.sizes, anatomy.name)


ELLIPSOIDS = SimulatedHead(paint_ellipsoids, np.full(3, USUAL_SIZE))


@dataclass(frozen=True)
class TruePose:
    """Where the patient's MNI space truly lies in a scan: see `pose_matrix`."""

    shift: np.ndarray
    degrees: np.ndarray
    stretch: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        return pose_matrix(self.shift, self.degrees, self.stretch)

    def columns(self) -> dict[str, float]:
        parts = {"shift": self.shift, "turn": self.degrees, "stretch": self.stretch}
        return {
            f"{name}_{axis}": float(value)
            for name, values in parts.items()
            for axis, value in zip("xyz", values, strict=True)
        }


def visit(
    patient: Patient,
    cameras: Sequence[Camera],
    rng: np.random.Generator,
    *,
    native: bool,
    head: SimulatedHead | None = None,
) -> tuple[Camera, Volume, TruePose]:
    """Scan a patient on one of `cameras`, or on a random one that may mask to the brain."""
    camera = cameras[int(rng.integers(len(cameras)))] if cameras else draw_camera(rng)
    brain_only = not cameras and rng.random() < _BRAIN_ONLY_SHARE
    return camera, *examine(patient, camera, rng, native=native, brain_only=brain_only, head=head)


def examine(
    patient: Patient,
    camera: Camera,
    rng: np.random.Generator,
    *,
    native: bool,
    brain_only: bool = False,
    head: SimulatedHead | None = None,
) -> tuple[Volume, TruePose]:
    """Simulate a scan and its true pose. One generator state gives the same counts in any space.

    Without a `head`, the patient has the mean head.
    """
    head = head or SimulatedHead.of(mean_head())
    pose = _lie_down(head, camera, rng)
    shape, affine = scanner_grid(camera)
    phantom = head.paint(patient, shape, np.linalg.inv(pose.matrix) @ affine, rng)
    voxels = reconstruct(*acquire(phantom, camera, rng), camera)
    if brain_only and phantom.brain is not None:
        voxels *= phantom.brain > 0.3
    if not camera.keeps_negatives:
        voxels = voxels.clip(0)
    voxels *= camera.stored_maximum * rng.uniform(0.7, 1) / voxels.max()
    scan = Volume(voxels.round().astype(np.int16), affine)
    if native:
        return scan, pose
    residual = TruePose(rng.normal(0, 1.1, 3), rng.normal(0, 2, 3), rng.normal(1, 0.02, 3))
    found, exact = pose.matrix @ np.linalg.inv(residual.matrix), Volume(voxels, affine)
    if head is ELLIPSOIDS:  # The faster kernel rounds a few voxels otherwise than the release did.
        aligned = resample_to_mni(exact, found)
    else:
        aligned = AlignedVolume(exact, found).whole()
    return Volume(np.nan_to_num(aligned).round().astype(np.int16), MNI_AFFINE), residual


def _lie_down(head: SimulatedHead, camera: Camera, rng: np.random.Generator) -> TruePose:
    degrees = rng.normal(0, (9, 4, 5))
    if rng.random() < 0.15:  # A stiff or restless neck.
        degrees[rng.choice(3, p=(0.6, 0.15, 0.25))] = rng.uniform(-1, 1) * _MAX_TILT_DEGREES
    degrees = degrees.clip(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES)
    stretch = rng.normal(USUAL_SIZE, 0.035) * rng.normal(1, 0.025, 3) * (head.sizes / USUAL_SIZE)
    centre = pose_matrix(degrees=degrees, stretch=stretch)[:3, :3] @ _HEAD_CENTRE
    shift = rng.normal(0, (6, 7, 10)) - centre
    if camera.axial_mm < _SLAB_UNDER_MM:  # Whoever reconstructs a slab puts the striata in it.
        shift[2] = rng.normal(-5, 4)
    return TruePose(shift, degrees, stretch)
