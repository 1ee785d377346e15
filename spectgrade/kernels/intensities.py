"""The passes over a whole volume that the intensity checks need."""

from ctypes import c_float
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, as_volume, kernel

_find_extremes = kernel("find_extremes", ndarray, Size, ndarray, returns=Size)
_divide_by_peak = kernel("divide_by_peak", ndarray, Size, c_float, c_float, ndarray, returns=Size)
_mark_gaps = kernel("mark_gaps", ndarray, ndarray, ndarray, ndarray)


@dataclass(frozen=True)
class Extremes:
    """Of the voxels that are not NaN."""

    low: float
    high: float
    hottest: int
    """The first voxel that has `high`, counted with x running fastest."""
    all_finite: bool


def find_extremes(voxels: ndarray) -> Extremes:
    voxels, found = np.asfortranarray(voxels, np.float32), np.empty(3, np.float32)
    hottest = _find_extremes(voxels, voxels.size, found)
    return Extremes(float(found[0]), float(found[1]), hottest, bool(found[2]))


def divide_by_peak(voxels: ndarray, peak: float, top: float) -> tuple[ndarray, int]:
    """The quotients, with none under -1, and how many of them exceed `top`."""
    voxels = np.asfortranarray(voxels, np.float32)
    scaled = np.empty_like(voxels)
    return scaled, _divide_by_peak(voxels, voxels.size, peak, top, scaled)


def mark_gaps(voxels: ndarray) -> ndarray:
    """A copy with NaN for broad stretches of zeros. Lone zeros are just low counts."""
    voxels, shape = as_volume(voxels)
    marked = np.empty_like(voxels)
    _mark_gaps(voxels, shape, np.empty(2 * voxels.size, np.uint8), marked)
    return marked
