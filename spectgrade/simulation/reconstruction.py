"""From projections to a volume, as a hospital's workstation does it."""

from functools import cache

import numpy as np
from scipy import fft, sparse

from spectgrade.simulation.acquisition import (
    VIEWS,
    interpolation_matrix,
    linear_neighbours,
    view_angles,
)
from spectgrade.simulation.cameras import Camera

_OSEM_SUBSETS = 10
_OSEM_ITERATIONS = 3
_BUTTERWORTH_POWER = 10
_TINY = 1e-6


def reconstruct(counts: np.ndarray, transmission: np.ndarray, camera: Camera) -> np.ndarray:
    if camera.corrects_attenuation:
        # Sorenson's correction: exact for activity spread evenly along the ray.
        path = -np.log(transmission) + 1e-3
        counts = counts * path / -np.expm1(-path)
    volume = _osem(counts) if camera.reconstruction == "osem" else _filtered_backprojection(counts)
    bins = counts.shape[1]
    return _butterworth(volume.reshape(bins, bins, -1), camera) * _inside_bore(bins)[..., None]


def _filtered_backprojection(counts: np.ndarray) -> np.ndarray:
    _, bins, slices = counts.shape
    # The ramp as a kernel in space, which unlike |frequency| leaves no offset.
    apart = abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    ramp = np.where(apart == 0, 0.25, -(apart % 2) / (np.pi * apart.clip(1)) ** 2)
    filtered = ramp.astype(np.float32) @ counts
    return _backprojector(bins, 0, 1) @ filtered.reshape(-1, slices)


def _osem(counts: np.ndarray) -> np.ndarray:
    _, bins, slices = counts.shape
    estimate = np.repeat(_inside_bore(bins).reshape(-1, 1).astype(np.float32), slices, axis=1)
    for _ in range(_OSEM_ITERATIONS):
        for subset in np.arange(_OSEM_SUBSETS) * 3 % _OSEM_SUBSETS:
            backproject = _backprojector(bins, int(subset), _OSEM_SUBSETS)
            measured = counts[subset::_OSEM_SUBSETS].reshape(-1, slices)
            estimate *= backproject @ (measured / (backproject.T @ estimate + _TINY))
            estimate /= VIEWS // _OSEM_SUBSETS
    return estimate


@cache
def _backprojector(bins: int, first_view: int, view_step: int) -> sparse.csr_array:
    middle = (bins - 1) / 2
    x, y = np.indices((bins, bins)).reshape(2, -1) - middle
    angles = view_angles()[first_view::view_step]
    neighbours = [
        (view * bins + index, weight)
        for view, angle in enumerate(angles)
        for index, weight in linear_neighbours(x * np.cos(angle) + y * np.sin(angle) + middle, bins)
    ]
    return interpolation_matrix(neighbours, len(angles) * bins)


def _inside_bore(bins: int) -> np.ndarray:
    middle = (bins - 1) / 2
    return np.hypot(*(np.indices((bins, bins)) - middle)) <= middle


def _butterworth(volume: np.ndarray, camera: Camera) -> np.ndarray:
    margin = 4  # Keeps the neck from wrapping round onto the vertex.
    padded = np.pad(volume, ((0, 0), (0, 0), (margin, margin)), mode="edge")
    voxel_cm = camera.voxel_mm / 10
    across = fft.fftfreq(padded.shape[0], voxel_cm)
    x, y, z = np.ix_(across, across, fft.rfftfreq(padded.shape[2], voxel_cm))
    relative = np.sqrt(x**2 + y**2 + z**2, dtype=np.float32) / camera.cutoff_per_cm
    spectrum = fft.rfftn(padded) / np.sqrt(1 + relative**_BUTTERWORTH_POWER)
    return fft.irfftn(spectrum, padded.shape)[..., margin:-margin]
