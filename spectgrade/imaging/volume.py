"""A volume in patient space, and the MNI grid that spectgrade measures on."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy import ndimage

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


@cache
def mni_coordinates() -> np.ndarray:
    """x, y and z in millimetres of every voxel of the MNI grid, shaped (3, 91, 109, 91)."""
    corner = MNI_AFFINE[:3, 3].reshape(3, 1, 1, 1)
    return (np.indices(MNI_SHAPE) * MNI_VOXEL_MM + corner).astype(np.float32)


def mirrored(voxels: np.ndarray) -> np.ndarray:
    """Left and right exchanged, for volumes or crops on the MNI grid, or stacks of them."""
    return np.flip(voxels, axis=-3)


def resample_to_mni(volume: Volume, mni_to_patient: np.ndarray) -> np.ndarray:
    """The volume on the MNI grid. Voxels outside its field of view are NaN."""
    indices = np.linalg.inv(volume.affine) @ mni_to_patient @ MNI_AFFINE
    return ndimage.affine_transform(
        volume.voxels, indices, output_shape=MNI_SHAPE, order=1, cval=np.nan
    )
