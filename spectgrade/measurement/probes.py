"""A sample of the brain's voxels, for the quality checks and the traits of a camera."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.alignment.record import Alignment
from spectgrade.geometry.atlas import around_head, reference_region, striatal_zone, striatum
from spectgrade.geometry.mni import Region, mean_of_seen, mni_axes, thinned, values_at

_LEAST_AIR = 200


@dataclass(frozen=True)
class Probes:
    """Uptake as a ratio to the reference, as it is and smoothed."""

    raw: np.ndarray
    smooth: np.ndarray
    air: np.ndarray
    """Smoothed, around the head, in rising order. Empty if the scan shows none of it."""

    @classmethod
    def take(cls, alignment: Alignment, aligned: AlignedVolume, level: float) -> "Probes":
        view, places = replace(aligned, volume=alignment.smooth), _places()
        smooth = view.at_points(places.voxels.points, alignment.pose)
        # The gaps are those of the unsmoothed scan, and count as no air.
        imaged = np.isfinite(aligned.at(places.air))
        air = view.at_points(places.air.points[:, imaged], alignment.pose)
        to_ratio = alignment.level / level
        return cls(
            aligned.at(places.voxels) / np.float32(level),
            smooth * to_ratio,
            np.sort(air[np.isfinite(air)]) * to_ratio,
        )

    @property
    def striatal_prominence(self) -> float:
        """The striatum's peak against the brain's peak elsewhere."""
        peak, elsewhere = (
            np.nanmax(self.smooth[_places().striata]),
            self.smooth[_places().elsewhere],
        )
        return peak / _percentile(np.sort(elsewhere[np.isfinite(elsewhere)]), 99.5)

    def air_level(self, percentile: float) -> float:
        return _percentile(self.air, percentile) if len(self.air) >= _LEAST_AIR else np.nan

    @property
    def technique(self) -> dict[str, float]:
        """Traits of the camera and reconstruction, to compare with a model's training scans."""
        return {
            "noise": float(np.nanstd((self.raw - self.smooth)[_places().shell])),
            "core": mean_of_seen(self.raw[_places().core]),
            "air": self.air_level(50),
        }


def _percentile(rising: np.ndarray, percent: float) -> float:
    """As NumPy's, which takes twenty times as long on values that are sorted already."""
    if not len(rising):
        return np.nan
    place = percent / 100 * (len(rising) - 1)
    return float(np.interp(place % 1, (0, 1), rising[[math.floor(place), math.ceil(place)]]))


class _Places:
    """The voxels that are probed, and which of them lie in each region."""

    def __init__(self) -> None:
        x, y, z = mni_axes()
        # The brain's core, behind the thalami, is where attenuation shows most.
        core = (abs(x) <= 30) & (y >= -60) & (y <= -32) & (z >= -8) & (z <= 40)
        self.voxels = Region.of(thinned(striatum() | reference_region() | core))
        self.air = Region.of(thinned(around_head()))
        self.striata = values_at(striatum(), self.voxels.indices)
        self.shell = values_at(reference_region(), self.voxels.indices)
        self.core = values_at(core, self.voxels.indices)
        self.elsewhere = (self.shell | self.core) & ~values_at(striatal_zone(), self.voxels.indices)


_places = cache(_Places)
