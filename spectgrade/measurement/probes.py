"""A sample of the brain's voxels, for the quality checks and the traits of a camera."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spectgrade.alignment.aligning import Alignment
from spectgrade.alignment.template import striatal_zone
from spectgrade.geometry.atlas import reference_region, striatum
from spectgrade.geometry.mni import flat_indices, mean_of_seen, mni_coordinates, values_at
from spectgrade.geometry.volume import sample_points


@dataclass(frozen=True)
class Probes:
    """Uptake as a ratio to the reference, as it is and smoothed."""

    raw: np.ndarray
    smooth: np.ndarray

    @classmethod
    def take(cls, alignment: Alignment, uptake: np.ndarray, level: float) -> "Probes":
        scan, places = alignment.smooth, _places()
        smooth = sample_points(scan.striatum, alignment.pose, places.points) * (scan.level / level)
        return cls(values_at(uptake, places.voxels), smooth)

    @property
    def striatal_prominence(self) -> float:
        """The striatum's peak against the brain's peak elsewhere."""
        peak, elsewhere = (
            np.nanmax(self.smooth[_places().striata]),
            self.smooth[_places().elsewhere],
        )
        return peak / np.nanpercentile(elsewhere, 99.5)

    @property
    def technique(self) -> dict[str, float]:
        """Traits of the camera and reconstruction, to compare with a model's training scans."""
        return {
            "noise": float(np.nanstd((self.raw - self.smooth)[_places().shell])),
            "core": mean_of_seen(self.raw[_places().core]),
        }


class _Places:
    """Every other voxel along each axis, which at SPECT's resolution is plenty, by region."""

    def __init__(self) -> None:
        x, y, z = mni_coordinates()
        # The brain's core, behind the thalami, is where attenuation shows most.
        core = (abs(x) <= 30) & (y >= -60) & (y <= -32) & (z >= -8) & (z <= 40)
        sparse = np.zeros_like(core)
        sparse[1::2, 1::2, 1::2] = True
        self.voxels = flat_indices(sparse & (striatum() | reference_region() | core))
        self.points = np.array([values_at(axis, self.voxels) for axis in (x, y, z)], float)
        self.striata = values_at(striatum(), self.voxels)
        self.shell = values_at(reference_region(), self.voxels)
        self.core = values_at(core, self.voxels)
        self.elsewhere = (self.shell | self.core) & ~values_at(striatal_zone(), self.voxels)


_places = cache(_Places)
