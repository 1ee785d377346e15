"""Single hot voxels. A camera blurs, so a voxel far above all of its neighbours is no uptake."""

import numpy as np

MOST_STRAYS = 20
# Over its hottest neighbour, measured from the image's floor. Unfiltered noise stays under this.
_STRAY_FACTOR = 2.0


def replace_strays(voxels: np.ndarray) -> tuple[np.ndarray, int]:
    """The voxels with each stray set to its neighbours' mean, and how many there were."""
    count = 0
    while count <= MOST_STRAYS:
        flat = voxels.ravel("F")
        hottest = flat.argmax()
        if np.isnan(flat[hottest]):
            hottest = np.nan_to_num(flat, nan=-np.inf).argmax()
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
        count += 1
    return voxels, count
