"""Random changes that alter a scan without altering its grade, applied to a whole batch."""

import numpy as np
import torch
from monai.networks.layers import AffineTransform
from scipy.spatial.transform import Rotation
from torch import Tensor

from spectgrade.config import Augmentation
from spectgrade.geometry.shapes import FWHM_PER_SD, MIRROR, pose_matrix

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
    if not (settings.shift_mm or settings.turn_degrees or settings.stretch):
        flipped = torch.from_numpy(settings.mirror & (rng.random(len(crops)) < 0.5))
        return crops.flip(1).where(flipped.to(crops.device).view(-1, 1, 1, 1), crops)
    centre = pose_matrix((np.array(crops.shape[1:]) - 1) / 2)
    draws = (len(crops), 3)
    poses = np.tile(np.eye(4), (len(crops), 1, 1))
    turns = Rotation.from_euler("xyz", rng.normal(0, settings.turn_degrees, draws), degrees=True)
    poses[:, :3, :3] = turns.as_matrix() * rng.lognormal(0, settings.stretch, draws)[:, None]
    poses[:, :3, 3] = rng.normal(0, settings.shift_mm / voxel_mm, draws)
    if settings.mirror:
        poses[rng.random(len(crops)) < 0.5] @= MIRROR
    transform = AffineTransform(padding_mode="border", align_corners=True)
    matrices = torch.from_numpy(centre @ poses @ np.linalg.inv(centre)).to(crops)
    return transform(crops[:, None], matrices)[:, 0]


def _blur(crops: Tensor, fwhm_voxels: np.ndarray) -> Tensor:
    """A Gaussian blur of its own width for each crop, as one matrix product per axis."""
    sd = torch.from_numpy(fwhm_voxels / FWHM_PER_SD).to(crops).clamp(min=0.01).view(-1, 1, 1)
    for _ in range(3):
        position = torch.arange(crops.shape[1]).to(crops)
        kernels = (-0.5 * ((position[:, None] - position) / sd) ** 2).softmax(dim=1)
        crops = torch.einsum("bxyz,bxw->byzw", crops, kernels * (kernels > 1e-6))
    return crops


def speckle(
    like: Tensor, sds: np.ndarray, fwhm_voxels: np.ndarray, rng: np.random.Generator
) -> Tensor:
    """Noise for each crop, in blobs such as a reconstruction filter leaves."""
    # Uniform numbers are drawn four times faster than normal ones, and the blur makes them normal.
    blobs = _blur(torch.from_numpy(rng.random(like.shape, np.float32) - 0.5).to(like), fwhm_voxels)
    scales = torch.from_numpy(sds).to(like) * blobs.square().mean(dim=(1, 2, 3)).rsqrt()
    return blobs * scales.view(-1, 1, 1, 1)
