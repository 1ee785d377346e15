"""A small copy of a scan that knows the head's true outline from an edge where it was cut."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spectgrade.alignment.format_2.sampling import smoothed
from spectgrade.alignment.format_2.smoothing import SmoothedScan
from spectgrade.alignment.gaps import without_fading_slices
from spectgrade.errors import ScanError
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.geometry.volume import Volume, filtered

_WORKING_MM = 4
# A true outline fades. Uptake of this share of the head's, right beside nothing, is a cut.
_CUT_LEVEL = 0.3
# How many voxels inside to look for it, at the bottom and at the top. A cut fades too once the scan
# has been turned and resampled, and at the bottom there is no true outline to mistake for one.
_CUT_DEPTHS = (3, 1)
_MASKED_EDGE_LEVEL = 0.25


@dataclass(frozen=True)
class HeadImage:
    smooth: SmoothedScan
    masked: bool
    """Whether its sides end abruptly too, as they do after masking."""
    top_cut: float
    """The area where the top of the head is cut, as a share of the largest slice's."""

    @classmethod
    def of(cls, scan: Volume) -> "HeadImage":
        small = without_fading_slices(_shrunk(scan))
        level = _head_level(small)
        voxels = small.voxels / np.float32(level)
        masked = _edge_level(voxels) > _MASKED_EDGE_LEVEL
        filled, beyond, top = _continued_past_cuts(voxels)
        if masked:
            filled, beyond, top = voxels, np.zeros_like(beyond), voxels[..., -1]
        largest_slice = (voxels > _CUT_LEVEL).sum(axis=(0, 1)).max()
        smooth = SmoothedScan(Volume(filled * level, small.affine), level, unseen=beyond)
        return cls(smooth, masked, float((top > _CUT_LEVEL).sum() / largest_slice))

    @property
    def open_top(self) -> bool:
        """Whether the scan ends well below the vertex."""
        return self.top_cut > 0.6


def _shrunk(scan: Volume) -> Volume:
    """About its own centre, so that a mirrored scan gives the mirrored copy."""
    steps = np.where(scan.voxel_mm < 0.85 * _WORKING_MM, _WORKING_MM / scan.voxel_mm, 1)
    kernels = [_tent(*axis) for axis in zip(scan.voxels.shape, steps.round(4), strict=True)]
    # Transposed, since a volume is laid out with x running fastest.
    voxels = filtered(scan.voxels.T, kernels[::-1]).T
    start = (np.subtract(scan.voxels.shape, 1) - steps * np.subtract(voxels.shape, 1)) / 2
    return Volume(np.ascontiguousarray(voxels), scan.affine @ pose_matrix(start, stretch=steps))


@lru_cache(64)
def _tent(size: int, step: float) -> np.ndarray:
    old, new = (np.arange(count) - (count - 1) / 2 for count in (size, int((size - 1) / step) + 1))
    weights = (1 - abs(old[:, None] / step - new)).clip(0)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _head_level(scan: Volume) -> float:
    """The hottest half litre is more than glands and striata can fill, and holds no streaks."""
    values = smoothed(scan, 16).voxels.ravel()
    rank = -min(int(5e5 / scan.voxel_mm.prod()), values.size // 2) - 1
    level = float(np.partition(values, rank)[rank])
    if not level > 0:
        raise ScanError("There is no head in the image. Check that this is the brain's volume.")
    return level


def _edge_level(voxels: np.ndarray) -> float:
    """The usual uptake just inside the last voxels with data, on lines across the head."""
    lines = voxels.reshape(len(voxels), -1).T
    lines = lines[(lines > 0.5).sum(axis=1) >= 10]
    if not len(lines):
        return 0.0
    both_ways = np.vstack([lines, lines[:, ::-1]])
    return float(np.percentile(_inside_first(both_ways)[1], 25))


def _inside_first(lines: np.ndarray, depth: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis, the index and value of a voxel just past the first with data."""
    index = ((lines != 0).argmax(axis=-1) + depth).clip(max=lines.shape[-1] - 1)
    return index, np.take_along_axis(lines, index[..., None], -1)[..., 0]


def _continued_past_cuts(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The volume with each cut column's end repeated, where that was done, and the top ends."""
    beyond = np.zeros(voxels.shape, bool)
    for depth in _CUT_DEPTHS:
        index, ends = _inside_first(voxels, depth)
        padded = (ends > _CUT_LEVEL) & (voxels[..., 0] == 0)
        past = padded[..., None] & (np.arange(voxels.shape[-1]) < index[..., None])
        voxels = np.where(past, ends[..., None], voxels)[..., ::-1]
        beyond = (beyond | past)[..., ::-1]
    return voxels, beyond, ends
