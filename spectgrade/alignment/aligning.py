"""Putting a scan on the MNI grid: as it is if it lies there already, else by registration."""

from dataclasses import dataclass, replace

import numpy as np

from spectgrade.alignment.placement import claims_mni, looks_in_place, striatal_distance_mm
from spectgrade.alignment.smoothing import SmoothedScan
from spectgrade.errors import ScanError
from spectgrade.geometry.atlas import reference_voxels
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE, resample_to_mni, values_at
from spectgrade.geometry.volume import Volume, coarsened, reoriented

_WORKING_MM = 4
_LEAST_EXTENT_MM = (110, 130, 60)
_MOST_EXTENT_MM = 2500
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
    smooth: SmoothedScan
    """Of the scan in its own space."""


def align(scan: Volume) -> Alignment:
    """`scan` comes from `standardise`."""
    given = None
    if claims_mni(scan):
        voxels = on_mni_grid(scan, np.eye(4))
        if (level := float(values_at(voxels, reference_voxels()).mean())) > 0:
            smooth = SmoothedScan(_working_copy(scan), level)
            given = Alignment(voxels, np.eye(4), np.eye(4), False, smooth)
            if looks_in_place(smooth):
                return given
    from spectgrade.alignment.registration import find_pose

    pose, head_pose, smooth = find_pose(_working_copy(scan))
    if given and striatal_distance_mm(pose, given.pose) < _WORTH_MOVING_MM:
        return given
    return Alignment(on_mni_grid(scan, pose), pose, head_pose, True, smooth)


def standardise(scan: Volume) -> Volume:
    """Stored toward the right, the front and the top, with finite values of at most 1."""
    scan = reoriented(scan)
    extent = scan.voxel_mm * scan.voxels.shape
    too_small = (extent < _LEAST_EXTENT_MM).any()
    if too_small or extent.max() > _MOST_EXTENT_MM or scan.voxel_mm.max() > _COARSEST_MM:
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


def on_mni_grid(scan: Volume, pose: np.ndarray) -> np.ndarray:
    if scan.voxels.shape == MNI_SHAPE and np.allclose(scan.affine, pose @ MNI_AFFINE, atol=1e-3):
        return scan.voxels
    return np.asfortranarray(np.nan_to_num(resample_to_mni(coarsened(scan, 2), pose)))
