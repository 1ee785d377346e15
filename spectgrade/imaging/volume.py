"""A volume in patient space, and the MNI grid that spectgrade measures on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce
from typing import Literal

import numpy as np
from nibabel import orientations
from scipy import ndimage

from spectgrade.imaging.shapes import FWHM_PER_SD

Origin = Literal["acquired", "simulated", "synthetic"]

MNI_SHAPE = (91, 109, 91)
MNI_VOXEL_MM = 2.0
MNI_AFFINE = np.array([[2.0, 0, 0, -90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Volume:
    """`affine` maps voxel indices to millimetres toward the patient's right, front and top."""

    voxels: np.ndarray
    affine: np.ndarray
    origin: Origin = "acquired"
    cautions: tuple[str, ...] = ()
    """Reasons for a person to look at the result."""
    sides_known: bool = True
    age: float | None = None
    patient_name: str = ""

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)


@cache
def mni_coordinates() -> np.ndarray:
    """x, y and z in millimetres of every voxel of the MNI grid, shaped (3, 91, 109, 91)."""
    corner = MNI_AFFINE[:3, 3].reshape(3, 1, 1, 1)
    return (np.indices(MNI_SHAPE) * MNI_VOXEL_MM + corner).astype(np.float32)


def voxels_in(mask: np.ndarray) -> np.ndarray:
    """A mask on the MNI grid, in the form that `values_at` reads fast."""
    return np.flatnonzero(mask.T)


def values_at(voxels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Needs no copy of a volume that is laid out as in a NIfTI file, with x running fastest."""
    return voxels.ravel("F").take(places)


def mean_of_seen(values: np.ndarray) -> float:
    """Leaves out NaNs. Most scans have none, and are spared the cost of looking for them."""
    mean = float(values.mean(dtype=float))
    return float(np.nanmean(values, dtype=float)) if math.isnan(mean) else mean


def mirrored(voxels: np.ndarray) -> np.ndarray:
    """Left and right exchanged, for volumes or crops on the MNI grid, or stacks of them."""
    return np.flip(voxels, axis=-3)


def sample(volume: Volume, lattice: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The volume at the points of a lattice with this affine; NaN outside its field of view."""
    indices = (np.linalg.inv(volume.affine) @ lattice).round(9)
    return ndimage.affine_transform(
        volume.voxels, indices, output_shape=shape, order=1, cval=np.nan
    )


def sample_points(volume: Volume, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The volume at MNI points shaped (3, n); NaN outside its field of view."""
    to_index = np.linalg.inv(volume.affine) @ pose
    indices = to_index[:3, :3] @ points + to_index[:3, 3:]
    return ndimage.map_coordinates(volume.voxels, indices, order=1, cval=np.nan)


def resample_to_mni(volume: Volume, pose: np.ndarray) -> np.ndarray:
    """`pose` maps MNI millimetres to the volume's."""
    return sample(volume, pose @ MNI_AFFINE, MNI_SHAPE)


def filtered(voxels: np.ndarray, kernels: Sequence[np.ndarray]) -> np.ndarray:
    """One matrix product per axis, which at these sizes is several times faster than a filter."""
    for kernel in kernels:
        voxels = (voxels.reshape(len(kernel), -1).T @ kernel).reshape(*voxels.shape[1:], -1)
    return voxels


def smoothed(volume: Volume, fwhm_mm: float) -> Volume:
    widths = zip(volume.voxels.shape, fwhm_mm / FWHM_PER_SD / volume.voxel_mm, strict=True)
    return replace(volume, voxels=filtered(volume.voxels, [_gaussian(*one) for one in widths]))


@lru_cache(256)
def _gaussian(size: int, sd: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sd, mode="nearest", truncate=3)


def coarsened(volume: Volume, voxel_mm: float) -> Volume:
    """Whole blocks of voxels averaged, so that none grows much beyond `voxel_mm`."""
    voxels, affine = volume.voxels, volume.affine.copy()
    blocks = (1.15 * voxel_mm / volume.voxel_mm).astype(int).tolist()
    for axis in (2, 1, 0):  # The first axis is the slowest to halve, so it gets the least to do.
        block = blocks[axis]
        if 1 < block <= voxels.shape[axis]:
            lined_up = np.moveaxis(voxels, axis, 0)
            kept = len(lined_up) // block * block
            means = reduce(np.add, (lined_up[at:kept:block] for at in range(block))) / block
            voxels = np.moveaxis(means, 0, axis)
            affine[:3, 3] += affine[:3, axis] * (block - 1) / 2
            affine[:3, axis] *= block
    return replace(volume, voxels=voxels, affine=affine)


def is_upright(affine: np.ndarray) -> bool:
    """Whether the axes run straight toward the right, the front and the top."""
    axes = affine[:3, :3]
    return bool(abs(axes - np.diag(abs(axes.diagonal()))).max() <= 1e-3 < axes.diagonal().min())


def reoriented(volume: Volume) -> Volume:
    """The same volume, stored with its axes toward the right, the front and the top."""
    if is_upright(volume.affine):
        return volume
    axes = orientations.io_orientation(volume.affine)
    affine = volume.affine @ orientations.inv_ornt_aff(axes, volume.voxels.shape)
    return replace(
        volume, voxels=orientations.apply_orientation(volume.voxels, axes), affine=affine
    )
