"""The part of a normalised scan that a network sees."""

from functools import cache

import numpy as np

from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.config import Preprocessing
from spectgrade.geometry.mni import MNI_AFFINE, MNI_VOXEL_MM
from spectgrade.geometry.volume import filtered


def crop_striatum(aligned: AlignedVolume, level: float, method: Preprocessing) -> np.ndarray:
    """As a ratio to the non-specific uptake, `level`."""
    start, end = ((np.array(method.crop_mm).T - MNI_AFFINE[:3, 3]) / MNI_VOXEL_MM).astype(int)
    crop = aligned.box(start, tuple(end - start + 1)) / np.float32(level)
    crop = np.where(np.isnan(crop), 1, crop)  # What was not imaged counts as background.
    if method.voxel_mm > MNI_VOXEL_MM:
        crop = filtered(crop, [_halving(size) for size in crop.shape])
    return np.array(crop, np.float32, order="C")


@cache
def _halving(size: int) -> np.ndarray:
    padded = np.pad(np.eye(size, dtype=np.float32), ((0, 0), (1, 1)), mode="edge")
    return ((padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]) / 4)[:, ::2].copy()
