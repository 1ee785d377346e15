"""What the names in a model's measurement method stand for.

A stored model relies on its entries staying as they are, and tests hold them to that. To measure in
another way, add an entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from spectgrade.alignment.align import align
from spectgrade.alignment.pose import AlignedVolume, Alignment, AlignmentOptions, RegionShifts
from spectgrade.geometry.atlas import SIDES, following_regions, reference_voxels, striatal_regions
from spectgrade.geometry.mni import Region, mean_of_seen
from spectgrade.geometry.volume import Volume

_PARTS = ("caudate", "anterior_putamen", "posterior_putamen")
_SUMS = {"putamen": _PARTS[1:], "striatum": _PARTS}


@dataclass(frozen=True)
class MeasuringRegions:
    """Measuring regions, with the alignment that they were made for."""

    masks: Callable[[], dict[str, np.ndarray]]
    align: Callable[[Volume, AlignmentOptions], Alignment]
    resample: Callable[[Volume, np.ndarray], AlignedVolume]
    sparse_reference: bool
    """Whether the reference is read every 4 mm, and not every 2."""

    def background(self, aligned: AlignedVolume, region: str) -> np.ndarray:
        return aligned.at(REFERENCES[region](self.sparse_reference))

    def means(
        self, aligned: AlignedVolume, shifts: RegionShifts, reference: float
    ) -> dict[str, float]:
        """Average each region, as a ratio to `reference`, with keys like "putamen_left"."""
        values = {
            name: aligned.at(region, shift_of(name, shifts)) / np.float32(reference)
            for name, region in self._parts.items()
        }
        for whole, parts in _SUMS.items():
            for side in SIDES:
                inside = [values[f"{part}_{side}"] for part in parts]
                values[f"{whole}_{side}"] = np.concatenate(inside)
        return {name: mean_of_seen(values[name]) for name in self.masks()}

    def parts(self) -> dict[str, np.ndarray]:
        """Return the masks that the others are made of."""
        return {name: mask for name, mask in self.masks().items() if name.startswith(_PARTS)}

    @cached_property
    def _parts(self) -> dict[str, Region]:
        return {name: Region.of(mask) for name, mask in self.parts().items()}


def shift_of(part: str, shifts: RegionShifts) -> np.ndarray:
    """Look up how far a region has moved. Both parts of a putamen move with it."""
    return shifts.get(part.removeprefix("anterior_").removeprefix("posterior_"), np.zeros(3))


REFERENCES: dict[str, Callable[[bool], Region]] = {"cerebrum": reference_voxels}


def _mean_head() -> MeasuringRegions:
    return MeasuringRegions(following_regions, align, AlignedVolume.of, sparse_reference=True)


# The earlier methods are imported on demand, since they need much of SciPy.
def _following() -> MeasuringRegions:
    from spectgrade.compat.following.align import align
    from spectgrade.compat.following.sampling import AlignedVolume

    return MeasuringRegions(following_regions, align, AlignedVolume.of, sparse_reference=True)


def _fixed() -> MeasuringRegions:
    from spectgrade.compat.fixed.align import align, resample

    return MeasuringRegions(striatal_regions, align, resample, sparse_reference=False)


REGIONS = {"mean-head": cache(_mean_head), "following": cache(_following), "fixed": cache(_fixed)}
