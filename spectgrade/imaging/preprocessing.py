"""From an aligned scan to what a network and a reader need. Training and grading share it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from spectgrade.config import Preprocessing
from spectgrade.errors import ScanError
from spectgrade.imaging.discovery import ScanFile
from spectgrade.imaging.laterality import Convention
from spectgrade.imaging.loading import AlignedScan, load_in_mni
from spectgrade.imaging.regions import binding_ratios
from spectgrade.imaging.volume import MNI_AFFINE, MNI_VOXEL_MM, Origin, filtered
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


def prepare_file(
    job: tuple[ScanFile, float | None], settings: Preprocessing, convention: Convention | None
) -> PreparedScan | str:
    """A file and its age, as a prepared scan or the reason to refuse it. For worker processes."""
    file, age = job
    try:
        return prepare(load_in_mni(file, convention), settings, age)
    except ScanError as error:
        return str(error)


def crop_striatum(ratios: np.ndarray, settings: Preprocessing) -> np.ndarray:
    limits = (np.array(settings.crop_mm) - MNI_AFFINE[:3, 3:]) / MNI_VOXEL_MM
    crop = ratios[tuple(slice(int(low), int(high) + 1) for low, high in limits)]
    crop = np.where(np.isnan(crop), 1, crop)  # What was not imaged counts as background.
    if settings.voxel_mm > MNI_VOXEL_MM:
        crop = filtered(crop, [_halving(size) for size in crop.shape])
    return np.array(crop, np.float32, order="C")


@cache
def _halving(size: int) -> np.ndarray:
    kernel = ndimage.convolve1d(np.eye(size, dtype=np.float32), [0.25, 0.5, 0.25], mode="nearest")
    return kernel[:, ::2].copy()
