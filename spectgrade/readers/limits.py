"""What a header may promise before any memory is spent on it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spectgrade.flags import Code, ScanError

MAX_VOXELS = 800**3
MAX_FILE_BYTES = 4 * 2**30


def check_file(path: Path) -> int:
    """Refuse a file that is not worth opening, and return the size of any other."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ScanError(Code.NOT_A_FILE())
        path.open("rb").close()
    except OSError as error:
        raise ScanError(Code.CANNOT_OPEN(cause=error.strerror)) from error
    if size == 0:
        raise ScanError(Code.EMPTY_FILE())
    if size > MAX_FILE_BYTES:
        raise ScanError(Code.FILE_TOO_LARGE(gib=size / 2**30, limit=MAX_FILE_BYTES >> 30))
    return size


def check_shape(shape: Sequence[int]) -> None:
    size = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != 1:
        raise ScanError(Code.NOT_ONE_VOLUME(size=size))
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise ScanError(Code.TOO_MANY_VOXELS(size=size, limit=MAX_VOXELS))


def check_affine(affine: np.ndarray) -> None:
    axes = affine[:3, :3]
    with np.errstate(all="ignore"):
        squareness = abs(np.linalg.det(axes / np.linalg.norm(axes, axis=0)))
    if not (np.isfinite(affine).all() and squareness > 0.5 and abs(affine).max() < 1e5):
        raise ScanError(Code.INVALID_GEOMETRY())
