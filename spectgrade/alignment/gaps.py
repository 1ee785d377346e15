"""The parts of a volume that were not imaged."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spectgrade.geometry.volume import Volume


def mark_gaps(voxels: np.ndarray) -> np.ndarray:
    """NaN for broad stretches of zeros. Lone zeros are just low counts."""
    zeros = voxels == 0
    if not zeros.any():
        return voxels
    gaps = _with_neighbours(np.logical_or, _with_neighbours(np.logical_and, zeros))
    marked = voxels.copy("K")
    np.copyto(marked, np.nan, where=gaps)
    return marked


def _with_neighbours(join: Callable[..., np.ndarray], mask: np.ndarray) -> np.ndarray:
    """An erosion or a dilation by a cube of 3, at a tenth of the cost of SciPy's."""
    for axis in range(3):
        lined_up = np.moveaxis(mask, axis, 0)
        joined = lined_up.copy("K")
        join(joined[1:], lined_up[:-1], out=joined[1:])
        join(joined[:-1], lined_up[1:], out=joined[:-1])
        mask = np.moveaxis(joined, 0, axis)
    return mask


def without_fading_slices(scan: Volume) -> Volume:
    """Without the blank or fading slices at a cut, which would pass for the head's outline."""
    totals = abs(scan.voxels).sum(axis=(0, 1))
    if not totals.any():
        return scan
    solid = totals > 0.3 * totals.max()
    start = int(np.argmax(solid & (totals >= 0.85 * np.append(totals[1:], 0))))
    last = np.flatnonzero(totals)[-1]
    stop = last + 1 if solid[last - 1 : last + 1].any() else None
    affine = scan.affine.copy()
    affine[:3, 3] += start * affine[:3, 2]
    return replace(scan, voxels=np.ascontiguousarray(scan.voxels[..., start:stop]), affine=affine)
