"""Separable filters: Gaussian smoothing, and shrinking to coarser voxels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, as_volume, kernel

_filter = kernel("filter_slowest_axis", ndarray, Size, ndarray, ndarray, Size, Size, ndarray)
_TRUNCATE_SDS = 3


def smooth(voxels: ndarray, sds: Iterable[float]) -> ndarray:
    """A Gaussian filter with an SD in voxels for each axis. The edges are continued outward."""
    return _filtered(voxels, list(map(_gaussian, voxels.shape, sds)))


def shrink(voxels: ndarray, steps: Iterable[float]) -> ndarray:
    """Tent-weighted means every so many voxels, on a lattice with the same centre."""
    return _filtered(voxels, list(map(_tent, voxels.shape, steps)))


@dataclass(frozen=True)
class _Band:
    """A filter along one axis: where each output's inputs start, and their weights."""

    starts: ndarray
    weights: ndarray

    @classmethod
    def of(cls, matrix: ndarray) -> "_Band":
        """From weights shaped (output, input), which are scaled to add up to 1."""
        used = matrix > 0
        taps = used.sum(axis=1).max()
        starts = used.argmax(axis=1).clip(max=matrix.shape[1] - taps)
        weights = np.take_along_axis(matrix, starts[:, None] + np.arange(taps), 1)
        return cls(starts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


def _filtered(voxels: ndarray, bands: list[_Band]) -> ndarray:
    voxels, _ = as_volume(voxels)
    for axis in (2, 1, 0):
        band, (*rest, _) = bands[axis], voxels.shape
        outputs, taps = band.weights.shape
        filtered = np.empty((outputs, *rest), np.float32, order="F")
        _filter(voxels, rest[0] * rest[1], band.starts, band.weights, taps, outputs, filtered)
        voxels = filtered
    return voxels


@lru_cache(256)
def _gaussian(size: int, sd: float) -> _Band:
    reach = int(_TRUNCATE_SDS * sd + 0.5)
    offsets, outputs = np.arange(-reach, reach + 1), np.arange(size)[:, None]
    matrix = np.zeros((size, size))
    inputs = (outputs + offsets).clip(0, size - 1)
    np.add.at(matrix, (outputs, inputs), np.exp(-0.5 * (offsets / sd) ** 2)[None])
    return _Band.of(matrix)


@lru_cache(64)
def _tent(size: int, step: float) -> _Band:
    old, new = (np.arange(count) - (count - 1) / 2 for count in (size, int((size - 1) / step) + 1))
    return _Band.of((1 - abs(old / step - new[:, None])).clip(0))
