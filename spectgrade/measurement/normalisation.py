"""Dividing an aligned scan by its non-specific uptake."""

from functools import cache

import numpy as np
from scipy import ndimage

from spectgrade.alignment.template import striatal_zone
from spectgrade.errors import ScanError
from spectgrade.geometry.atlas import reference_region
from spectgrade.geometry.mni import flat_indices, mean_of_seen, values_at
from spectgrade.measurement.methods import REFERENCES


def mark_gaps(voxels: np.ndarray) -> np.ndarray:
    """NaN for broad stretches of zeros, which were not imaged. Lone zeros are just low counts."""
    if values_at(voxels, _measured_voxels()).all():
        return voxels
    gaps = ndimage.grey_opening(voxels == 0, size=3, mode="nearest")
    return np.asfortranarray(np.where(gaps, np.nan, voxels))


def reference_level(voxels: np.ndarray, reference: str) -> float:
    level = mean_of_seen(values_at(voxels, REFERENCES[reference]()))
    if not level > 0:
        raise ScanError("The brain's background is not above zero. Export the unprocessed counts.")
    return level


@cache
def _measured_voxels() -> np.ndarray:
    return flat_indices(reference_region() | striatal_zone())
