"""Sections through an aligned scan, as a reader expects them: the patient's right on the left."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from contourpy import contour_generator

from spectgrade.geometry.atlas import reference_region
from spectgrade.geometry.mni import MNI_AFFINE, MNI_VOXEL_MM
from spectgrade.geometry.shapes import box_around

_CORNER_MM = MNI_AFFINE[:3, 3]


@dataclass(frozen=True)
class View:
    """A slab across one axis of the MNI grid."""

    name: str
    axis: int
    low_mm: int
    high_mm: int

    @property
    def caption(self) -> str:
        span = self.low_mm if self.low_mm == self.high_mm else f"{self.low_mm} to {self.high_mm}"
        return f"{self.name}, {'xyz'[self.axis]} = {span} mm".replace("-", "−")

    @property
    def marks(self) -> tuple[str, str]:
        """What lies at the picture's left and right edges."""
        return ("A", "P") if self.axis == 0 else ("R", "L")

    def slab(self, volume: np.ndarray) -> np.ndarray:
        """Shaped (row, column, depth), with the front or the top up."""
        limits = np.array([self.low_mm, self.high_mm]) - _CORNER_MM[self.axis]
        low, high = (limits / MNI_VOXEL_MM).astype(int)
        return np.moveaxis(volume, self.axis, -1)[::-1, ::-1, low : high + 1].swapaxes(0, 1)

    def picture(self, volume: np.ndarray) -> np.ndarray:
        return self.slab(volume).mean(axis=2)

    def outlines(self, regions: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Closed lines of (column, row) points."""
        return [line for region in regions for line in _outline(self.picture(region))]


@cache
def reference_outlines(view: View) -> list[np.ndarray]:
    return view.outlines([reference_region()])


def _outline(shares: np.ndarray) -> list[np.ndarray]:
    """Traced in the region's own box, which is several times faster than the whole picture."""
    if not shares.any():
        return []
    rows, columns = box_around(shares, 1)
    corner = np.array([columns.start, rows.start])
    lines = contour_generator(z=shares[rows, columns]).lines(0.4)
    return [np.asarray(line) + corner for line in lines]


SLAB = View("Axial slab", 2, -4, 12)
CORONAL = View("Coronal", 1, 4, 10)
SAGITTAL = (View("Right", 0, 22, 28), View("Left", 0, -28, -22))
