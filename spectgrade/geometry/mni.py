"""The MNI grid that spectgrade measures on."""

import math
from functools import cache

import numpy as np

from spectgrade.geometry.volume import Volume, sample

MNI_SHAPE = (91, 109, 91)
MNI_VOXEL_MM = 2.0
MNI_AFFINE = np.array([[2.0, 0, 0, -90], [0, 2, 0, -126], [0, 0, 2, -72], [0, 0, 0, 1]])


@cache
def mni_coordinates() -> np.ndarray:
    """x, y and z in millimetres of every voxel of the MNI grid, shaped (3, 91, 109, 91)."""
    corner = MNI_AFFINE[:3, 3].reshape(3, 1, 1, 1)
    return (np.indices(MNI_SHAPE) * MNI_VOXEL_MM + corner).astype(np.float32)


def flat_indices(mask: np.ndarray) -> np.ndarray:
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


def resample_to_mni(volume: Volume, pose: np.ndarray) -> np.ndarray:
    """`pose` maps MNI millimetres to the volume's."""
    return sample(volume, pose @ MNI_AFFINE, MNI_SHAPE)
