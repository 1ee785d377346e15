"""Putting a scan on the MNI grid: as it is if it lies there already, else by registration."""

from dataclasses import dataclass, replace

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.imaging.placement import claims_mni, looks_in_place, striatal_distance_mm
from spectgrade.imaging.regions import reference_voxels
from spectgrade.imaging.views import Views
from spectgrade.imaging.volume import (
    MNI_AFFINE,
    MNI_SHAPE,
    Volume,
    coarsened,
    reoriented,
    resample_to_mni,
    values_at,
)

_WORKING_MM = 4
_FIELD_OF_VIEW_MM = (np.array([110, 130, 60]), 2500)
_COARSEST_MM = 10
# Below this, a second interpolation would cost more than the correction gains.
_WORTH_MOVING_MM = 4


@dataclass(frozen=True)
class Alignment:
    voxels: np.ndarray
    """On the MNI grid, with 0 outside the scan's field of view."""
    pose: np.ndarray
    """From MNI millimetres to the scan's."""
    head_pose: np.ndarray
    """The same, as the outline of the head alone has it."""
    moved: bool
    views: Views
    """Of the scan in its own space."""


def align(scan: Volume) -> Alignment:
    scan = _cleaned(reoriented(scan))
    given = None
    if claims_mni(scan):
        voxels = _on_mni_grid(scan, np.eye(4))
        if (level := float(values_at(voxels, reference_voxels()).mean())) > 0:
            views = Views(_working_copy(scan), level)
            given = Alignment(voxels, np.eye(4), np.eye(4), False, views)
            if looks_in_place(views):
                return given
    from spectgrade.imaging.registration import find_pose  # SimpleITK is slow to import.

    pose, head_pose, views = find_pose(_working_copy(scan))
    if given and striatal_distance_mm(pose, given.pose) < _WORTH_MOVING_MM:
        return given
    return Alignment(_on_mni_grid(scan, pose), pose, head_pose, True, views)


def _cleaned(scan: Volume) -> Volume:
    extent, (least, most) = scan.voxel_mm * scan.voxels.shape, _FIELD_OF_VIEW_MM
    if (extent < least).any() or extent.max() > most or scan.voxel_mm.max() > _COARSEST_MM:
        raise ScanError(
            "The image spans {:.0f}×{:.0f}×{:.0f} mm ".format(*extent)
            + "in voxels of {:.3g}×{:.3g}×{:.3g} mm, ".format(*scan.voxel_mm)
            + "which cannot show a whole head. Export all of it, and check the voxel size."
        )
    voxels = scan.voxels
    low, high = voxels.min(), voxels.max()
    if not np.isfinite([low, high]).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
        low, high = voxels.min(), voxels.max()
    if high <= max(low, 0):
        raise ScanError("The image is empty or constant. Check the reconstruction and the export.")
    # Units are arbitrary, and extreme ones would overflow.
    return replace(scan, voxels=np.divide(voxels, max(high, -low), order="F"))


def _working_copy(scan: Volume) -> Volume:
    """Without the blank or fading slices at a cut, which would pass for the head's outline."""
    scan = coarsened(scan, _WORKING_MM)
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


def _on_mni_grid(scan: Volume, pose: np.ndarray) -> np.ndarray:
    if scan.voxels.shape == MNI_SHAPE and np.allclose(scan.affine, pose @ MNI_AFFINE, atol=1e-3):
        return scan.voxels
    return np.asfortranarray(np.nan_to_num(resample_to_mni(coarsened(scan, 2), pose)))
