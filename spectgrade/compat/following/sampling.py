"""Sampling and smoothing with the rounding that stored models and unfinished runs rely on."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from spectgrade.alignment import pose as todays
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE
from spectgrade.geometry.shapes import FWHM_PER_SD
from spectgrade.geometry.volume import Volume, filtered, sample

# Keeps the salivary glands and the striata from outweighing the head's outline.
_CAP = 1.8


class AlignedVolume(todays.AlignedVolume):
    def at_points(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return sample_points(self.volume, pose, points)

    def _on_lattice(self, lattice: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return sample(self.volume, lattice, shape)

    def whole(self) -> np.ndarray:
        return self.volume.voxels if self._on_grid else _sample_whole(self.volume, self.pose)


def sample_points(volume: Volume, pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Sample the volume at MNI points shaped (3, n), with NaN outside its field of view."""
    to_index = np.linalg.inv(volume.affine) @ pose
    indices = to_index[:3, :3] @ points + to_index[:3, 3:]
    return ndimage.map_coordinates(volume.voxels, indices, order=1, cval=np.nan)


def _sample_whole(volume: Volume, pose: np.ndarray) -> np.ndarray:
    """Sample the whole MNI grid. Its field of view ends half a voxel beyond `sample`'s."""
    import SimpleITK as sitk  # noqa: N813  # Slow to import, and plain grading has no need of it.

    indices = np.linalg.inv(volume.affine) @ (pose @ MNI_AFFINE)
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfWorkUnits(1)
    resampler.SetSize(MNI_SHAPE)
    resampler.SetTransform(sitk.AffineTransform(indices[:3, :3].ravel(), indices[:3, 3]))
    resampler.SetDefaultPixelValue(np.nan)
    return sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(volume.voxels.T))).T


def smoothed(volume: Volume, fwhm_mm: float) -> Volume:
    widths = zip(volume.voxels.shape, fwhm_mm / FWHM_PER_SD / volume.voxel_mm, strict=True)
    return replace(volume, voxels=filtered(volume.voxels, [_gaussian(*one) for one in widths]))


@lru_cache(256)
def _gaussian(size: int, sd: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sd, mode="nearest", truncate=3)


@dataclass(frozen=True)
class SmoothedScan:
    scan: Volume
    """With voxels of about 4 mm."""
    head_uptake: float
    """The head's typical value."""
    air: float = 0.0
    """How high streaks outside the head reach, as a share of `head_uptake`."""
    unseen: np.ndarray | None = None
    """Voxels that were filled in only to be smoothed over, and come out as NaN."""

    @cached_property
    def rough(self) -> Volume:
        return self._seen(smoothed(self._capped, 13))

    @cached_property
    def head(self) -> Volume:
        return self._seen(self._capped)

    @cached_property
    def striatum(self) -> Volume:
        return self._seen(smoothed(replace(self.scan, voxels=self._relative), 6))

    @cached_property
    def _capped(self) -> Volume:
        capped = smoothed(replace(self.scan, voxels=np.minimum(self._relative, _CAP)), 9)
        return replace(capped, voxels=np.maximum(capped.voxels, np.float32(self.air)))

    @property
    def _relative(self) -> np.ndarray:
        return self.scan.voxels / np.float32(self.head_uptake)

    def _seen(self, volume: Volume) -> Volume:
        if self.unseen is None:
            return volume
        return replace(volume, voxels=np.where(self.unseen, np.nan, volume.voxels))
