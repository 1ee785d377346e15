"""The slices of a volume that were not imaged, or only in part."""

from dataclasses import replace

import numpy as np

from spectgrade.geometry.volume import Volume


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
    return replace(scan, voxels=scan.voxels[..., start:stop].copy("K"), affine=affine)
