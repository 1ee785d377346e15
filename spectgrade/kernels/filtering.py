"""Separable filters: Gaussian smoothing, and shrinking to coarser voxels."""

import ctypes
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, as_volume, kernel

_TRUNCATE_SDS = 3


class _Band(ctypes.Structure):
    """A filter along one axis: where each output's inputs start, and their weights."""

    _fields_ = (
        *((name, Size) for name in ("inputs", "outputs", "taps")),
        *((name, ctypes.c_void_p) for name in ("starts", "weights")),
    )

    def __init__(self, matrix: ndarray) -> None:
        """From weights shaped (output, input), which are scaled to add up to 1."""
        used, (outputs, inputs) = matrix > 0, matrix.shape
        taps = used.sum(axis=1).max()
        starts = used.argmax(axis=1).clip(max=inputs - taps)
        weights = np.take_along_axis(matrix, starts[:, None] + np.arange(taps), 1)
        self._kept = starts, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        super().__init__(inputs, outputs, taps, *(one.ctypes.data for one in self._kept))


_filter_volume = kernel("filter_volume", ndarray, *[ctypes.POINTER(_Band)] * 3, ndarray, ndarray)


def smooth(voxels: ndarray, sds: Iterable[float]) -> ndarray:
    """A Gaussian filter with an SD in voxels for each axis. The edges are continued outward."""
    return _filtered(voxels, list(map(_gaussian, voxels.shape, sds)))


def shrink(voxels: ndarray, steps: Iterable[float]) -> ndarray:
    """Tent-weighted means every so many voxels, on a lattice with the same centre."""
    return _filtered(voxels, list(map(_tent, voxels.shape, steps)))


def _filtered(voxels: ndarray, bands: list[_Band]) -> ndarray:
    voxels, (width, length, _) = as_volume(voxels)
    filtered = np.empty([band.outputs for band in bands], np.float32, order="F")
    _filter_volume(voxels, *bands, np.empty(2 * width * length, np.float32), filtered)
    return filtered


@lru_cache(256)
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
