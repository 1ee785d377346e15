"""A sample of the brain's voxels, for the quality checks and the traits of a camera."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.alignment.record import Alignment
from spectgrade.alignment.templates import around_head, striatal_zone
from spectgrade.geometry.atlas import reference_region, striatum
from spectgrade.geometry.mni import Region, mean_of_seen, mni_coordinates, thinned, values_at
from spectgrade.geometry.volume import sample_points

_LEAST_AIR = 200


@dataclass(frozen=True)
class Probes:
    """Uptake as a ratio to the reference, as it is and smoothed."""

    raw: np.ndarray
    smooth: np.ndarray
    air: np.ndarray
    """Smoothed, around the head. Empty if the scan shows none of it."""

    @classmethod
    def take(cls, alignment: Alignment, aligned: AlignedVolume, level: float) -> "Probes":
        scan, places = alignment.smooth, _places()
        smooth = sample_points(scan.striatum, alignment.pose, places.voxels.points)
        # The gaps are those of the unsmoothed scan, and count as no air.
        imaged = np.isfinite(aligned.at(places.air))
        air = sample_points(scan.striatum, alignment.pose, places.air.points[:, imaged])
        to_ratio = scan.level / level
        return cls(
            aligned.at(places.voxels) / np.float32(level),
            smooth * to_ratio,
            air[np.isfinite(air)] * to_ratio,
        )

    @property
    def striatal_prominence(self) -> float:
        """The striatum's peak against the brain's peak elsewhere."""
        peak, elsewhere = (
            np.nanmax(self.smooth[_places().striata]),
            self.smooth[_places().elsewhere],
        )
        return peak / np.nanpercentile(elsewhere, 99.5)

    def air_level(self, percentile: float) -> float:
        return float(np.percentile(self.air, percentile)) if len(self.air) >= _LEAST_AIR else np.nan

    @property
    def technique(self) -> dict[str, float]:
        """Traits of the camera and reconstruction, to compare with a model's training scans."""
        return {
            "noise": float(np.nanstd((self.raw - self.smooth)[_places().shell])),
            "core": mean_of_seen(self.raw[_places().core]),
            "air": self.air_level(50),
        }


class _Places:
    """The voxels that are probed, and which of them lie in each region."""

    def __init__(self) -> None:
        x, y, z = mni_coordinates()
        # The brain's core, behind the thalami, is where attenuation shows most.
        core = (abs(x) <= 30) & (y >= -60) & (y <= -32) & (z >= -8) & (z <= 40)
        self.voxels = Region.of(thinned(striatum() | reference_region() | core))
        self.air = Region.of(thinned(around_head()))
        self.striata = values_at(striatum(), self.voxels.indices)
        self.shell = values_at(reference_region(), self.voxels.indices)
        self.core = values_at(core, self.voxels.indices)
        self.elsewhere = (self.shell | self.core) & ~values_at(striatal_zone(), self.voxels.indices)


_places = cache(_Places)
