"""What a header may promise before any memory is spent on it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spectgrade.errors import ScanError

MAX_VOXELS = 800**3
MAX_FILE_BYTES = 4 * 2**30


def check_file(path: Path) -> int:
    """The size of a file that is worth opening."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ScanError("This is not an ordinary file. Give the scan's own file.")
        path.open("rb").close()
    except OSError as error:
        raise unreadable_error(error) from error
    if size == 0:
        raise ScanError("The file is empty. Copy or export it again.")
    if size > MAX_FILE_BYTES:
        raise ScanError(
            f"The file has {size / 2**30:.1f} GiB, and the limit is {MAX_FILE_BYTES >> 30} GiB. "
            "Export the reconstruction alone."
        )
    return size


def unreadable_error(error: OSError) -> ScanError:
    return ScanError(f"It cannot be opened: {error.strerror}. Check the path and its permissions.")


def check_shape(shape: Sequence[int]) -> None:
    size = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != 1:
        raise ScanError(
            f"Expected one 3D volume, found an image of {size}. Export the reconstructed volume."
        )
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise ScanError(
            f"The image has {size} voxels, and the limit is {MAX_VOXELS:,}. Export fewer voxels."
        )


def check_affine(affine: np.ndarray) -> None:
    axes = affine[:3, :3]
    with np.errstate(all="ignore"):
        squareness = abs(np.linalg.det(axes / np.linalg.norm(axes, axis=0)))
    if not (np.isfinite(affine).all() and squareness > 0.5 and abs(affine).max() < 1e5):
        raise ScanError("The header's voxel size or orientation is invalid. Export the scan again.")
