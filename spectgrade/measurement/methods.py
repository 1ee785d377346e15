"""What the names in a model's measurement method stand for.

A stored model relies on its entries staying as they are, and tests hold them to that. To measure in
another way, add an entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from spectgrade.alignment import route
from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.alignment.record import Alignment, Guidance, RegionShifts
from spectgrade.geometry.atlas import SIDES, following_regions, reference_voxels, striatal_regions
from spectgrade.geometry.mni import Region, mean_of_seen
from spectgrade.geometry.volume import Volume

_PARTS = ("caudate", "anterior_putamen", "posterior_putamen")
_SUMS = {"putamen": _PARTS[1:], "striatum": _PARTS}


@dataclass(frozen=True)
class Regions:
    """Measuring regions, with the alignment that they were made for."""

    masks: Callable[[], dict[str, np.ndarray]]
    align: Callable[[Volume, Guidance], Alignment]
    lay_at: Callable[[Volume, np.ndarray], AlignedVolume]
    sparse_reference: bool
    """Whether the reference is read every 4 mm, and not every 2."""

    def background(self, aligned: AlignedVolume, reference: str) -> np.ndarray:
        return aligned.at(REFERENCES[reference](self.sparse_reference))

    def means(self, aligned: AlignedVolume, shifts: RegionShifts, level: float) -> dict[str, float]:
        """As ratios to `level`, with keys like "putamen_left"."""
        values = {
            name: aligned.at(region, shift_of(name, shifts)) / np.float32(level)
            for name, region in self._parts.items()
        }
        for whole, parts in _SUMS.items():
            for side in SIDES:
                inside = [values[f"{part}_{side}"] for part in parts]
                values[f"{whole}_{side}"] = np.concatenate(inside)
        return {name: mean_of_seen(values[name]) for name in self.masks()}

    def parts(self) -> dict[str, np.ndarray]:
        """The masks that the others are made of."""
        return {name: mask for name, mask in self.masks().items() if name.startswith(_PARTS)}

    @cached_property
    def _parts(self) -> dict[str, Region]:
        return {name: Region.of(mask) for name, mask in self.parts().items()}


def shift_of(part: str, shifts: RegionShifts) -> np.ndarray:
    """Both parts of a putamen move with it."""
    return shifts.get(part.removeprefix("anterior_").removeprefix("posterior_"), np.zeros(3))


REFERENCES: dict[str, Callable[[bool], Region]] = {"cerebrum": reference_voxels}


def _mean_head() -> Regions:
    return Regions(following_regions, route.align, AlignedVolume.of, sparse_reference=True)


# The earlier methods are imported on demand, since they need much of SciPy.
def _following() -> Regions:
    from spectgrade.alignment.format_2 import route, sampling

    return Regions(following_regions, route.align, sampling.AlignedVolume.of, sparse_reference=True)


def _fixed() -> Regions:
    from spectgrade.alignment.format_1 import route

    return Regions(striatal_regions, route.align, route.lay_at, sparse_reference=False)


REGIONS = {"mean-head": cache(_mean_head), "following": cache(_following), "fixed": cache(_fixed)}
