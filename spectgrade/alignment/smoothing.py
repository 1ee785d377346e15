"""A scan, smoothed to match each template."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spectgrade.geometry.volume import Volume, smoothed

# Keeps the salivary glands and the striata from outweighing the head's outline.
_CAP = 1.8


@dataclass(frozen=True)
class SmoothedScan:
    scan: Volume
    """With voxels of about 4 mm."""
    level: float
    """The head's typical value."""
    air: float = 0.0
    """How high streaks outside the head reach, as a share of `level`."""

    @cached_property
    def rough(self) -> Volume:
        return smoothed(self.head, 13)

    @cached_property
    def head(self) -> Volume:
        capped = smoothed(replace(self.scan, voxels=np.minimum(self._relative, _CAP)), 9)
        return replace(capped, voxels=np.maximum(capped.voxels, np.float32(self.air)))

    @cached_property
    def striatum(self) -> Volume:
        return smoothed(replace(self.scan, voxels=self._relative), 6)

    @property
    def _relative(self) -> np.ndarray:
        return self.scan.voxels / np.float32(self.level)
