"""From an aligned scan to what a network and a reader need. Training and grading share it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spectgrade.config import Preprocessing
from spectgrade.imaging.loading import AlignedScan
from spectgrade.imaging.regions import binding_ratios
from spectgrade.imaging.volume import MNI_AFFINE, MNI_VOXEL_MM, Origin
from spectgrade.storage.files import fingerprint


@dataclass(frozen=True)
class PreparedScan:
    crop: np.ndarray
    """Uptake around the striatum, as a ratio to the non-specific uptake."""
    sbr: dict[str, float]
    origin: Origin
    cautions: tuple[str, ...]
    moved: bool
    technique: dict[str, float]
    age: float | None

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.crop.tobytes())

    @property
    def left_is_worse(self) -> bool:
        return self.sbr["putamen_left"] < self.sbr["putamen_right"]


def prepare(scan: AlignedScan, settings: Preprocessing, age: float | None = None) -> PreparedScan:
    """An `age` from a table replaces the one in the scan's header."""
    volume = scan.volume
    crop = crop_striatum(volume.voxels, settings)
    return PreparedScan(
        crop,
        binding_ratios(volume.voxels),
        volume.origin,
        volume.cautions,
        scan.moved,
        scan.technique,
        age or volume.age,
    )


def crop_striatum(ratios: np.ndarray, settings: Preprocessing) -> np.ndarray:
    limits = (np.array(settings.crop_mm) - MNI_AFFINE[:3, 3:]) / MNI_VOXEL_MM
    crop = ratios[tuple(slice(int(low), int(high) + 1) for low, high in limits)]
    crop = np.nan_to_num(crop, nan=1)  # What was not imaged counts as background.
    if settings.voxel_mm > MNI_VOXEL_MM:
        for axis in range(3):
            smooth = ndimage.convolve1d(crop, [0.25, 0.5, 0.25], axis, mode="nearest")
            crop = smooth.take(range(0, crop.shape[axis], 2), axis)
    return np.array(crop, np.float32, order="C")
