"""Batches of crops in which nothing but the anatomy tells a blend from a scan."""

import numpy as np
import torch
from torch import Tensor

from spectgrade.config import Config
from spectgrade.training.augmentation import speckle
from spectgrade.training.batches import BLENDING, REBALANCING
from spectgrade.training.noise import Noise
from spectgrade.training.samples import Samples


class CropBatches:
    def __init__(self, samples: Samples, rebalancing: str, config: Config, seed: int) -> None:
        blending = rebalancing in BLENDING
        crops = samples.side_matched_crops() if blending else samples.crops
        self.source = REBALANCING[rebalancing](crops, samples.ranks, config, seed)
        self._noise = Noise.of(crops, config.preprocessing.voxel_mm) if blending else None
        self._left_is_worse = samples.left_is_worse

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        """Crops, and the sample that each stands for."""
        batch = self.source.draw(size, rng)
        crops = torch.from_numpy(batch.inputs)
        if self._noise:
            on_the_right = torch.from_numpy(~self._left_is_worse[batch.anchors])
            crops[on_the_right] = crops[on_the_right].flip(1)
            blends = np.flatnonzero(batch.lost_noise)
            lost = (batch.lost_noise * self._noise.variances[batch.anchors])[blends]
            grain = np.full(len(blends), self._noise.fwhm_voxels)
            crops[blends] += speckle(crops[blends], np.sqrt(lost), grain, rng)
        return crops, batch.anchors
