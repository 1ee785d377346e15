"""Connected regions. Importing SciPy's takes as long as aligning twenty scans."""

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import kernel

_mark_largest_blob = kernel("mark_largest_blob", ndarray, ndarray, ndarray)
_LARGEST = 3


def largest_blob(mask: ndarray) -> ndarray:
    """The largest region of a 3D mask whose voxels touch face to face."""
    marks = np.zeros(np.add(mask.shape, (2, 2, 2)), np.uint8, order="F")
    inside = marks[1:-1, 1:-1, 1:-1]
    inside[:] = mask != 0
    _mark_largest_blob(marks, np.array(marks.shape, np.intp), np.empty(mask.size, np.intp))
    return inside == _LARGEST
