"""Single hot voxels. A camera blurs, so a voxel far above all of its neighbours is no uptake."""

import numpy as np

from spectgrade.kernels.intensities import Extremes, find_extremes

MOST_STRAYS = 20
# Over its hottest neighbour, measured from the image's floor. Unfiltered noise stays under this.
_STRAY_FACTOR = 2.0


def replace_strays(voxels: np.ndarray) -> tuple[np.ndarray, int, Extremes]:
    """Set each stray to its neighbours' mean. Also gives their number, and the new extremes."""
    count, extremes = 0, find_extremes(voxels)
    while count <= MOST_STRAYS:
        flat, hottest = voxels.ravel("F"), extremes.hottest
        place = np.unravel_index(hottest, voxels.shape, order="F")
        block = voxels[tuple(slice(max(index - 1, 0), index + 2) for index in place)]
        neighbours = np.sort(block[~np.isnan(block)])[:-1].astype(float)
        floor = float(np.percentile(np.nan_to_num(flat[:: flat.size // 500 | 1]), 20))
        if not len(neighbours) or not np.isfinite(neighbours).all():
            break
        if float(flat[hottest]) - floor <= _STRAY_FACTOR * (neighbours[-1] - floor):
            break
        if not count:
            voxels = voxels.copy("F")
        voxels[place] = neighbours.mean()
        count, extremes = count + 1, find_extremes(voxels)
    return voxels, count, extremes
