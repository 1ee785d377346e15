"""Trilinear interpolation, which gives NaN outside the volume."""

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, as_volume, kernel

_sample_points = kernel("sample_points", ndarray, ndarray, ndarray, ndarray, Size, ndarray)
_sample_lattice = kernel("sample_lattice", ndarray, ndarray, ndarray, ndarray, ndarray)


def sample_points(voxels: ndarray, to_index: ndarray, points: ndarray) -> ndarray:
    """The values at points shaped (3, n), which the 4×4 `to_index` takes to voxel indices."""
    points = np.ascontiguousarray(points, np.float32).reshape(3, -1)
    samples = np.empty(points.shape[1], np.float32)
    _sample_points(*as_volume(voxels), _as_matrix(to_index), points, len(samples), samples)
    return samples


def sample_lattice(voxels: ndarray, to_index: ndarray, shape: tuple[int, ...]) -> ndarray:
    """The values on a lattice, whose own indices the 4×4 `to_index` takes to the volume's."""
    samples, lattice = np.empty(shape, np.float32, order="F"), np.array(shape, np.intp).reshape(3)
    _sample_lattice(*as_volume(voxels), _as_matrix(to_index), lattice, samples)
    return samples


def _as_matrix(to_index: ndarray) -> ndarray:
    return np.ascontiguousarray(to_index, np.float32).reshape(4, 4)
