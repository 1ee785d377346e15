"""Random changes that alter a scan without altering its grade, applied to a whole batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from spectgrade.config import Augmentation
from spectgrade.geometry.shapes import FWHM_PER_SD

_NOISE_FWHM_MM = (6, 12)


def augment(
    crops: Tensor,
    settings: Augmentation,
    voxel_mm: float,
    rng: np.random.Generator,
) -> Tensor:
    count = len(crops)

    def per_crop(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(crops).view(-1, 1, 1, 1)

    if settings.mirror:
        crops = crops.flip(1).where(per_crop(rng.random(count)) < 0.5, crops)
    if settings.shift_mm or settings.turn_degrees or settings.stretch:
        crops = _repose(crops, settings, voxel_mm, rng)
    if settings.blur_fwhm_mm:
        blur_mm = settings.blur_fwhm_mm * rng.uniform(-0.5, 1, count).clip(0)
        crops = _blur(crops, blur_mm / voxel_mm)
    # Corrections for scatter and attenuation scale the specific binding, not the background.
    crops = 1 + (crops - 1) * per_crop(rng.lognormal(0, settings.gain, count))
    if not settings.noise:
        return crops
    sds, grain_mm = settings.noise * rng.random(count), rng.uniform(*_NOISE_FWHM_MM, count)
    return crops + speckle(crops, sds, grain_mm / voxel_mm, rng)


def _repose(
    crops: Tensor, settings: Augmentation, voxel_mm: float, rng: np.random.Generator
) -> Tensor:
    """Shift, stretch and turn crops. A batch turns about one axis, since planes sample faster."""
    count, axis = len(crops), int(rng.integers(1, 4))
    shifts = rng.normal(0, settings.shift_mm / voxel_mm, (count, 3))
    stretches = rng.lognormal(0, settings.stretch, (count, 3))
    # Each axis has its turn in a third of the batches, and so three times the variance then.
    angles = np.radians(rng.normal(0, settings.turn_degrees * np.sqrt(3), count))
    planes = _slide(crops.movedim(axis, 1), shifts[:, 0], stretches[:, 0])
    return _turn(planes, angles, shifts[:, 1:], stretches[:, 1:]).movedim(1, axis)


def _slide(planes: Tensor, shifts: np.ndarray, stretches: np.ndarray) -> Tensor:
    """Interpolate linearly between each crop's planes, as a matrix product."""
    middle = (planes.shape[1] - 1) / 2
    places = np.arange(planes.shape[1]) - middle
    sources = (np.outer(stretches, places) + shifts[:, None]).clip(-middle, middle)
    weights = torch.from_numpy((1 - abs(sources[..., None] - places)).clip(0)).to(planes)
    return (weights @ planes.flatten(2)).view(planes.shape)


def _turn(planes: Tensor, angles: np.ndarray, shifts: np.ndarray, stretches: np.ndarray) -> Tensor:
    """Stretch each crop's planes, turn them about their middle, and shift them."""
    middle = (np.array(planes.shape[2:]) - 1) / 2
    places = np.indices(planes.shape[2:]).reshape(2, -1).T - middle
    cosines, sines = np.cos(angles), np.sin(angles)
    turns = np.moveaxis(np.array([[cosines, sines], [-sines, cosines]]), -1, 0)
    sources = places @ (stretches[..., None] * turns) + shifts[:, None]
    # torch wants them from -1 to 1, and the last axis first.
    grid = torch.from_numpy(sources / np.maximum(middle, 0.5)).to(planes).flip(-1)
    grid = grid.view(len(planes), *planes.shape[2:], 2)
    return grid_sample(planes, grid, padding_mode="border", align_corners=True)


def _blur(crops: Tensor, fwhm_voxels: np.ndarray) -> Tensor:
    """Blur each crop by a Gaussian of its own width, as one matrix product per axis."""
    sd = torch.from_numpy(fwhm_voxels / FWHM_PER_SD).to(crops).clamp(min=0.01).view(-1, 1, 1)
    for _ in range(3):
        position = torch.arange(crops.shape[1]).to(crops)
        kernels = (-0.5 * ((position[:, None] - position) / sd) ** 2).softmax(dim=1)
        crops = torch.einsum("bxyz,bxw->byzw", crops, kernels * (kernels > 1e-6))
    return crops


def speckle(
    like: Tensor, sds: np.ndarray, fwhm_voxels: np.ndarray, rng: np.random.Generator
) -> Tensor:
    """Draw noise for each crop, in blobs such as a reconstruction filter leaves."""
    # Uniform numbers are drawn four times faster than normal ones, and the blur makes them normal.
    blobs = _blur(torch.from_numpy(rng.random(like.shape, np.float32) - 0.5).to(like), fwhm_voxels)
    scales = torch.from_numpy(sds).to(like) * blobs.square().mean(dim=(1, 2, 3)).rsqrt()
    return blobs * scales.view(-1, 1, 1, 1)
