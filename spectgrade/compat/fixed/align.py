"""Putting a scan on the MNI grid: as it is if it lies there already, else by registration."""

from dataclasses import replace
from functools import cache

import numpy as np

from spectgrade.alignment.head_image import without_fading_slices
from spectgrade.alignment.pose import Alignment, AlignmentOptions, striatal_distance_mm
from spectgrade.compat.following import align as following
from spectgrade.compat.following.sampling import AlignedVolume, SmoothedScan
from spectgrade.compat.following.templates import (
    HEAD_CENTRE,
    head_template,
    rough_head_template,
    striatum_template,
)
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
from spectgrade.kernels.volumes import mark_gaps

_WORKING_MM = 4
# Below this, a second interpolation would cost more than the correction gains.
_WORTH_MOVING_MM = 4
_LOST_MM = 12

_LEAST_HEAD_FIT = 0.8
_MAX_SHIFT_MM = 5
# A shift along a striatum that has lost its putamen shows better in the outline of the head.
_MAX_HEAD_SHIFT_MM = 10
_MAX_TURN_DEGREES = 13
_MAX_SIZE_CHANGE = 0.07


def align(scan: Volume, options: AlignmentOptions) -> Alignment:
    if options.as_given:
        return replace(following.align(scan, options), shifts={})
    found = _find_alignment(scan)
    return replace(found, pose=options.nudged(found.pose))


def _find_alignment(scan: Volume) -> Alignment:
    as_it_lies = _as_it_lies(scan)
    given = _alignment(as_it_lies, np.eye(4), np.eye(4), moved=False) if as_it_lies else None
    if given and as_it_lies and looks_in_place(as_it_lies):
        return given
    # This registration knows neither an upside-down head nor one without its vertex.
    checked = replace(following.find_alignment(scan), shifts={})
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
    head_uptake = float(values_at(_on_mni_grid(scan, np.eye(4)), reference_voxels().indices).mean())
    if not head_uptake > 0:
        return None
    return SmoothedScan(_working_copy(scan), head_uptake)


def _register(scan: Volume) -> Alignment:
    from spectgrade.compat.fixed.registration import find_pose  # SimpleITK is slow to import.

    pose, head_pose, smooth = find_pose(_working_copy(scan))
    return _alignment(smooth, pose, head_pose, moved=True)


def _alignment(
    smooth: SmoothedScan, pose: np.ndarray, head_pose: np.ndarray, *, moved: bool
) -> Alignment:
    fit = head_template(scalp_optional=True).fit(smooth.head, head_pose).explained
    return Alignment(pose, head_pose, moved, smooth.striatum, smooth.head_uptake, fit)


def resample(scan: Volume, pose: np.ndarray) -> AlignedVolume:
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


def looks_in_place(smooth: SmoothedScan) -> bool:
    """Whether no shift, turn or change of size would fit the templates clearly better."""
    fit, parameters = rough_head_template().drift(smooth.rough, _head_jacobian())
    head_shift, turn, size = parameters[:3], parameters[3:6], parameters[6]
    _, shift = striatum_template().drift(smooth.striatum, np.eye(3)[..., None])
    return bool(
        fit.explained >= _LEAST_HEAD_FIT
        and np.linalg.norm(shift) <= _MAX_SHIFT_MM
        and np.linalg.norm(head_shift) <= _MAX_HEAD_SHIFT_MM
        and np.degrees(abs(turn).max()) <= _MAX_TURN_DEGREES
        and abs(size) <= _MAX_SIZE_CHANGE
    )


@cache
def _head_jacobian() -> np.ndarray:
    """Return how three shifts, three turns and a growth move the head's points."""
    arms = rough_head_template().points.T - HEAD_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    return np.array([*shifts, *turns, arms]).swapaxes(1, 2).copy()
