"""Binding ratios as other tools define them, to set beside theirs. No model uses them."""

from functools import cache

import numpy as np

from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.geometry.atlas import SIDES, occipital_voxels
from spectgrade.geometry.mni import Region, mean_of_seen, mni_axes, thinned

_OCCIPITAL_REGIONS = [
    f"{region}_{side}" for region in ("caudate", "putamen", "striatum") for side in SIDES
]
OTHER_SBR_NAMES = (
    *(f"occipital_sbr_{name}" for name in _OCCIPITAL_REGIONS),
    *(f"southampton_sbr_{side}" for side in SIDES),
)

_LEAST_SEEN = 0.75
# Tossici-Bolt et al. 2006: all of a side's specific counts, over a standard striatum's volume.
_STRIATUM_ML = 11.2
_BOX_Y_MM, _BOX_Z_MM, _BOX_WIDTH_MM = (-28, 36), (-18, 26), 48
_THINNED_VOXEL_ML = 0.064


def other_ratios(
    aligned: AlignedVolume, pose: np.ndarray, means: dict[str, float], level: float
) -> dict[str, float]:
    """`means` are ratios to `level`. A result is left out if its region has too little data."""
    ratios = {}
    occipital = aligned.at(occipital_voxels())
    if np.isfinite(occipital).mean() >= _LEAST_SEEN and (reference := mean_of_seen(occipital)) > 0:
        ratios = {
            f"occipital_sbr_{name}": means[name] * level / reference - 1
            for name in _OCCIPITAL_REGIONS
        }
    specific = aligned.at(_box()) / level - 1
    voxel_ml = _THINNED_VOXEL_ML * abs(np.linalg.det(pose))
    for side, sign in zip(SIDES, (-1, 1), strict=True):
        share = np.heaviside(sign * _box().points[0], 0.5)  # The midline is half each side's.
        if np.isfinite(specific[share > 0]).mean() >= _LEAST_SEEN:
            total = np.nansum(share * specific) * voxel_ml
            ratios[f"southampton_sbr_{side}"] = float(total / _STRIATUM_ML)
    return ratios


@cache
def _box() -> Region:
    x, y, z = mni_axes()
    along_y, along_z = (
        (y >= _BOX_Y_MM[0]) & (y <= _BOX_Y_MM[1]),
        (z >= _BOX_Z_MM[0]) & (z <= _BOX_Z_MM[1]),
    )
    return Region.of(thinned((abs(x) <= _BOX_WIDTH_MM) & along_y & along_z))
