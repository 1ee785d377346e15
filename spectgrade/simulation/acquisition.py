"""A rotating parallel-hole gamma camera. Projections are shaped (view, bin, slice)."""

from functools import cache

import numpy as np
from scipy import ndimage, sparse

from spectgrade.geometry.shapes import FWHM_PER_SD, pose_matrix
from spectgrade.simulation.cameras import BORE_MM, Camera
from spectgrade.simulation.phantom import Phantom

VIEWS = 60
_ATTENUATION_PER_MM = 0.011
_SCATTER_SD_MM = 28
# Resolution worsens with distance: these scale the blur from the far side to the detector.
_BLUR_BY_DEPTH = (1.3, 1.0, 0.7)


def scanner_grid(camera: Camera) -> tuple[tuple[int, int, int], np.ndarray]:
    """The shape and affine of a camera's reconstructions, centred on the origin."""
    bins = round(BORE_MM / camera.voxel_mm)
    shape = (bins, bins, round(camera.axial_mm / camera.voxel_mm))
    corner = -(np.array(shape) - 1) / 2 * camera.voxel_mm
    return shape, pose_matrix(corner, stretch=[camera.voxel_mm] * 3)


def acquire(
    phantom: Phantom, camera: Camera, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Poisson counts, and the share of photons that would cross the whole head along each ray."""
    activity = _first_quarter_turn(phantom.activity)
    passes = np.exp(_first_quarter_turn(phantom.tissue) * -(_ATTENUATION_PER_MM * camera.voxel_mm))
    blur_sd = camera.collimator_fwhm_mm * rng.uniform(0.92, 1.15) / FWHM_PER_SD / camera.voxel_mm
    quarters = []
    for _ in range(4):
        quarters.append(_project(activity, passes, blur_sd))
        # On a square grid, the next quarter turn needs no interpolation.
        activity, passes = (frames.swapaxes(1, 2)[:, :, ::-1] for frames in (activity, passes))
    primary, transmission = (np.concatenate(parts) for parts in zip(*quarters, strict=True))
    expected = primary + camera.scatter_share * _blur(primary, _SCATTER_SD_MM / camera.voxel_mm)
    expected *= camera.counts * rng.lognormal(0, 0.18) / expected.sum()
    return rng.poisson(expected).astype(np.float32), transmission


def _project(
    activity: np.ndarray, passes: np.ndarray, blur_sd: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sum frames shaped (view, bin, depth, slice) onto a detector beyond the last depth."""
    depths = activity.shape[2]
    reaching = np.ones_like(activity[:, :, 0])
    slabs = np.zeros((len(_BLUR_BY_DEPTH), *reaching.shape), np.float32)
    for depth in reversed(range(depths)):
        slabs[depth * len(slabs) // depths] += activity[:, :, depth] * reaching
        reaching *= passes[:, :, depth]
    blurred = [_blur(slab, blur_sd * by) for slab, by in zip(slabs, _BLUR_BY_DEPTH, strict=True)]
    return np.sum(blurred, axis=0), reaching


def _blur(projections: np.ndarray, sd: float) -> np.ndarray:
    across, along = (
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sd, mode="nearest")
        for size in projections.shape[1:]
    )
    return across.T @ projections @ along


def _first_quarter_turn(volume: np.ndarray) -> np.ndarray:
    bins, _, slices = volume.shape
    return (_turning_matrix(bins) @ volume.reshape(-1, slices)).reshape(-1, bins, bins, slices)


@cache
def _turning_matrix(bins: int) -> sparse.csr_array:
    """Bilinear samples of a slice in the (bin, depth) frame of each view in the first quarter."""
    angle = view_angles()[: VIEWS // 4, None, None]
    middle = (bins - 1) / 2
    across, depth = np.indices((bins, bins)) - middle
    x = (across * np.cos(angle) - depth * np.sin(angle) + middle).ravel()
    y = (across * np.sin(angle) + depth * np.cos(angle) + middle).ravel()
    corners = [
        (i * bins + j, x_weight * y_weight)
        for i, x_weight in linear_neighbours(x, bins)
        for j, y_weight in linear_neighbours(y, bins)
    ]
    return interpolation_matrix(corners, bins * bins)


def view_angles() -> np.ndarray:
    return np.linspace(0, 2 * np.pi, VIEWS, endpoint=False)


def linear_neighbours(position: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The two indices around each position, with weights that are zero outside the grid."""
    below = np.floor(position).astype(int)
    return [
        (index.clip(0, size - 1), (1 - abs(position - index)) * ((index >= 0) & (index < size)))
        for index in (below, below + 1)
    ]


def interpolation_matrix(
    neighbours: list[tuple[np.ndarray, np.ndarray]], columns: int
) -> sparse.csr_array:
    """One row per position, holding the weights of its (indices, weights) neighbours."""
    indices, weights = (np.stack(part, axis=1) for part in zip(*neighbours, strict=True))
    row_starts = np.arange(len(indices) + 1) * len(neighbours)
    matrix = sparse.csr_array(
        (weights.ravel().astype(np.float32), indices.ravel(), row_starts), (len(indices), columns)
    )
    matrix.eliminate_zeros()
    return matrix
