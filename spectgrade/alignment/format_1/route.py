"""Putting a scan on the MNI grid: as it is if it lies there already, else by registration."""

from dataclasses import replace
from functools import cache

import numpy as np

from spectgrade.alignment.format_1.placement import looks_in_place
from spectgrade.alignment.format_2 import route
from spectgrade.alignment.format_2.sampling import AlignedVolume
from spectgrade.alignment.format_2.smoothing import SmoothedScan
from spectgrade.alignment.format_2.templates import head_template
from spectgrade.alignment.gaps import without_fading_slices
from spectgrade.alignment.record import Alignment, Guidance, striatal_distance_mm
from spectgrade.geometry.atlas import reference_region, reference_voxels, striatal_zone
from spectgrade.geometry.mni import (
    MNI_AFFINE,
    MNI_SHAPE,
    Region,
    claims_mni,
    resample_to_mni,
    values_at,
)
from spectgrade.geometry.volume import Volume, coarsened, upside_down
from spectgrade.kernels.intensities import mark_gaps

_WORKING_MM = 4
# Below this, a second interpolation would cost more than the correction gains.
_WORTH_MOVING_MM = 4
_LOST_MM = 12


def align(scan: Volume, guidance: Guidance) -> Alignment:
    if guidance.as_given:
        return replace(route.align(scan, guidance), shifts={})
    found = _find_alignment(scan)
    return replace(found, pose=guidance.nudged(found.pose))


def _find_alignment(scan: Volume) -> Alignment:
    as_it_lies = _as_it_lies(scan)
    given = _alignment(as_it_lies, np.eye(4), np.eye(4), moved=False) if as_it_lies else None
    if given and as_it_lies and looks_in_place(as_it_lies):
        return given
    # This registration knows neither an upside-down head nor one without its vertex.
    checked = replace(route.find_alignment(scan), shifts={})
    if checked.turned_over:
        found = _register(upside_down(scan)).of_the_flipped_scan()
    else:
        found = _register(scan)
    if striatal_distance_mm(found.pose, checked.pose) > _LOST_MM or (
        checked.open_top and striatal_distance_mm(found.head_pose, checked.head_pose) > _LOST_MM
    ):
        return checked
    if given and striatal_distance_mm(found.pose, given.pose) < _WORTH_MOVING_MM:
        return given
    return replace(found, open_top=checked.open_top)


def _as_it_lies(scan: Volume) -> SmoothedScan | None:
    if not claims_mni(scan):
        return None
    level = float(values_at(_on_mni_grid(scan, np.eye(4)), reference_voxels().indices).mean())
    if not level > 0:
        return None
    return SmoothedScan(_working_copy(scan), level)


def _register(scan: Volume) -> Alignment:
    from spectgrade.alignment.format_1.registration import find_pose  # SimpleITK is slow to import.

    pose, head_pose, smooth = find_pose(_working_copy(scan))
    return _alignment(smooth, pose, head_pose, moved=True)


def _alignment(
    smooth: SmoothedScan, pose: np.ndarray, head_pose: np.ndarray, *, moved: bool
) -> Alignment:
    fit = head_template(scalp_optional=True).fit(smooth.head, head_pose).explained
    return Alignment(pose, head_pose, moved, smooth.striatum, smooth.level, fit)


def lay_at(scan: Volume, pose: np.ndarray) -> AlignedVolume:
    voxels = _on_mni_grid(scan, pose)
    if not values_at(voxels, _measured_voxels().indices).all():
        voxels = mark_gaps(voxels)
    return AlignedVolume(Volume(voxels, MNI_AFFINE), np.eye(4))


@cache
def _measured_voxels() -> Region:
    return Region.of(reference_region() | striatal_zone())


def _working_copy(scan: Volume) -> Volume:
    return without_fading_slices(coarsened(scan, _WORKING_MM))


def _on_mni_grid(scan: Volume, pose: np.ndarray) -> np.ndarray:
    if scan.voxels.shape == MNI_SHAPE and np.allclose(scan.affine, pose @ MNI_AFFINE, atol=1e-3):
        return scan.voxels
    return np.asfortranarray(np.nan_to_num(resample_to_mni(coarsened(scan, 2), pose)))
