"""The loops over a volume: trilinear sampling, separable filters, intensities and blobs."""

import ctypes
from collections.abc import Iterable
from ctypes import c_float
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, as_volume, kernel

_sample_points = kernel("sample_points", ndarray, ndarray, ndarray, ndarray, Size, ndarray)
_sample_lattice = kernel("sample_lattice", ndarray, ndarray, ndarray, ndarray, ndarray)

_TRUNCATE_SDS = 3

_find_extremes = kernel("find_extremes", ndarray, Size, ndarray, returns=Size)
_divide_by_peak = kernel("divide_by_peak", ndarray, Size, c_float, c_float, ndarray, returns=Size)
_mark_gaps = kernel("mark_gaps", ndarray, ndarray, ndarray, ndarray)

_mark_largest_blob = kernel("mark_largest_blob", ndarray, ndarray, ndarray)
_LARGEST = 3


def sample_points(voxels: ndarray, to_index: ndarray, points: ndarray) -> ndarray:
    """Sample at points shaped (3, n), which the 4×4 `to_index` takes to voxel indices."""
    points = np.ascontiguousarray(points, np.float32).reshape(3, -1)
    samples = np.empty(points.shape[1], np.float32)
    _sample_points(*as_volume(voxels), _as_matrix(to_index), points, len(samples), samples)
    return samples


def sample_lattice(voxels: ndarray, to_index: ndarray, shape: tuple[int, ...]) -> ndarray:
    """Sample on a lattice, whose own indices the 4×4 `to_index` takes to the volume's."""
    samples, lattice = np.empty(shape, np.float32, order="F"), np.array(shape, np.intp).reshape(3)
    _sample_lattice(*as_volume(voxels), _as_matrix(to_index), lattice, samples)
    return samples


def _as_matrix(to_index: ndarray) -> ndarray:
    return np.ascontiguousarray(to_index, np.float32).reshape(4, 4)


class _Band(ctypes.Structure):
    """A filter along one axis: where each output's inputs start, and their weights."""

    _fields_ = (
        *((name, Size) for name in ("inputs", "outputs", "taps")),
        *((name, ctypes.c_void_p) for name in ("starts", "weights")),
    )

    def __init__(self, matrix: ndarray) -> None:
        """Pack weights shaped (output, input), and scale them to add up to 1."""
        used, (outputs, inputs) = matrix > 0, matrix.shape
        taps = used.sum(axis=1).max()
        starts = used.argmax(axis=1).clip(max=inputs - taps)
        weights = np.take_along_axis(matrix, starts[:, None] + np.arange(taps), 1)
        self._kept = starts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        super().__init__(inputs, outputs, taps, *(one.ctypes.data for one in self._kept))


_filter_volume = kernel("filter_volume", ndarray, *[ctypes.POINTER(_Band)] * 3, ndarray, ndarray)


def smooth(voxels: ndarray, sds: Iterable[float]) -> ndarray:
    """Apply a Gaussian filter with an SD in voxels per axis. The edges are continued outward."""
    return _filtered(voxels, list(map(_gaussian, voxels.shape, sds)))


def shrink(voxels: ndarray, steps: Iterable[float]) -> ndarray:
    """Take tent-weighted means every so many voxels, on a lattice with the same centre."""
    return _filtered(voxels, list(map(_tent, voxels.shape, steps)))


def _filtered(voxels: ndarray, bands: list[_Band]) -> ndarray:
    voxels, (width, length, _) = as_volume(voxels)
    filtered = np.empty([band.outputs for band in bands], np.float32, order="F")
    _filter_volume(voxels, *bands, np.empty(2 * width * length, np.float32), filtered)
    return filtered


@lru_cache(2048)
def _gaussian(size: int, sd: float) -> _Band:
    reach = int(_TRUNCATE_SDS * sd + 0.5)
    offsets, outputs = np.arange(-reach, reach + 1), np.arange(size)[:, None]
    matrix = np.zeros((size, size))
    inputs = (outputs + offsets).clip(0, size - 1)
    np.add.at(matrix, (outputs, inputs), np.exp(-0.5 * (offsets / sd) ** 2)[None])
    return _Band(matrix)


@lru_cache(64)
def _tent(size: int, step: float) -> _Band:
    if not step >= 1:
        raise ValueError(f"A step must be a voxel or more; found {step}.")
    old, new = (np.arange(count) - (count - 1) / 2 for count in (size, int((size - 1) / step) + 1))
    return _Band((1 - abs(old / step - new[:, None])).clip(0))


@dataclass(frozen=True)
class Extremes:
    """The least and the greatest of the voxels that are not NaN."""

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
    """Divide by `peak`, clip at -1, and count the quotients that exceed `top`."""
    voxels = np.asfortranarray(voxels, np.float32)
    scaled = np.empty_like(voxels)
    return scaled, _divide_by_peak(voxels, voxels.size, peak, top, scaled)


def mark_gaps(voxels: ndarray) -> ndarray:
    """Copy the voxels with NaN for broad stretches of zeros. Lone zeros are just low counts."""
    voxels, shape = as_volume(voxels)
    marked = np.empty_like(voxels)
    _mark_gaps(voxels, shape, np.empty(2 * voxels.size, np.uint8), marked)
    return marked


def largest_blob(mask: ndarray) -> ndarray:
    """Find a 3D mask's largest region of touching faces. Importing SciPy's takes far longer."""
    marks = np.zeros(np.add(mask.shape, (2, 2, 2)), np.uint8, order="F")
    inside = marks[1:-1, 1:-1, 1:-1]
    inside[:] = mask != 0
    _mark_largest_blob(marks, np.array(marks.shape, np.intp), np.empty(mask.size, np.intp))
    return inside == _LARGEST
