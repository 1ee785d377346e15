"""The part of a normalised scan that a network sees."""

from functools import cache

import numpy as np
from scipy import ndimage

from spectgrade.config import Preprocessing
from spectgrade.geometry.mni import MNI_AFFINE, MNI_VOXEL_MM
from spectgrade.geometry.volume import filtered


def crop_striatum(uptake: np.ndarray, method: Preprocessing) -> np.ndarray:
    limits = (np.array(method.crop_mm) - MNI_AFFINE[:3, 3:]) / MNI_VOXEL_MM
    crop = uptake[tuple(slice(int(low), int(high) + 1) for low, high in limits)]
    crop = np.where(np.isnan(crop), 1, crop)  # What was not imaged counts as background.
    if method.voxel_mm > MNI_VOXEL_MM:
        crop = filtered(crop, [_halving(size) for size in crop.shape])
    return np.array(crop, np.float32, order="C")


@cache
def _halving(size: int) -> np.ndarray:
    kernel = ndimage.convolve1d(np.eye(size, dtype=np.float32), [0.25, 0.5, 0.25], mode="nearest")
    return kernel[:, ::2].copy()
