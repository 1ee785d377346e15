"""A scan, smoothed to match each template."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spectgrade.alignment.format_2.sampling import smoothed
from spectgrade.geometry.volume import Volume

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
        return self.scan.voxels / np.float32(self.level)

    def _seen(self, volume: Volume) -> Volume:
        if self.unseen is None:
            return volume
        return replace(volume, voxels=np.where(self.unseen, np.nan, volume.voxels))
