"""Whether a scan already lies in MNI space: a quick look, before the cost of a registration."""

from functools import cache

import numpy as np
from nibabel.affines import apply_affine

from spectgrade.alignment.smoothing import SmoothedScan
from spectgrade.alignment.template import HEAD_CENTRE, rough_head_template, striatum_template
from spectgrade.geometry.atlas import striatum
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE, mni_coordinates
from spectgrade.geometry.volume import Volume, is_upright

# Normalised scans come on the standard grid, or on a part of it no smaller than SPM's box.
_SPM_BOX = np.array([(-78, -112, -50), (78, 76, 84)])
_BOX_SLACK_MM = 6

_LEAST_HEAD_FIT = 0.8
_MAX_SHIFT_MM = 5
# A shift along a striatum that has lost its putamen shows better in the outline of the head.
_MAX_HEAD_SHIFT_MM = 10
_MAX_TURN_DEGREES = 13
_MAX_SIZE_CHANGE = 0.07


def claims_mni(scan: Volume) -> bool:
    """Whether a reoriented scan's grid is one that normalised scans come on."""
    if not is_upright(scan.affine):
        return False
    low, high = _corners(scan.affine, scan.voxels.shape)
    lowest, highest = _corners(MNI_AFFINE, MNI_SHAPE)
    margins = [low - lowest, _SPM_BOX[0] - low, highest - high, high - _SPM_BOX[1]]
    return bool(np.min(margins) >= -_BOX_SLACK_MM)


def _corners(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return apply_affine(affine, [(0, 0, 0), np.subtract(shape, 1)])


def looks_in_place(smooth: SmoothedScan) -> bool:
    """True unless a shift, a turn or a change of size would fit the templates clearly better."""
    fit, amounts = rough_head_template().drift(smooth.rough, _head_motions())
    head_shift, turn, size = amounts[:3], amounts[3:6], amounts[6]
    _, shift = striatum_template().drift(smooth.striatum, np.eye(3)[..., None])
    return bool(
        fit.explained >= _LEAST_HEAD_FIT
        and np.linalg.norm(shift) <= _MAX_SHIFT_MM
        and np.linalg.norm(head_shift) <= _MAX_HEAD_SHIFT_MM
        and np.degrees(abs(turn).max()) <= _MAX_TURN_DEGREES
        and abs(size) <= _MAX_SIZE_CHANGE
    )


@cache
def _head_motions() -> np.ndarray:
    """Three shifts, three turns about the head's centre, and a growth from it."""
    arms = rough_head_template().points.T - HEAD_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    return np.array([*shifts, *turns, arms]).swapaxes(1, 2).copy()


def striatal_distance_mm(pose: np.ndarray, other: np.ndarray) -> float:
    """How far apart two poses put the striatum's voxels, on average."""
    return float(np.linalg.norm(apply_affine(pose - other, _striatal_points()), axis=1).mean())


@cache
def _striatal_points() -> np.ndarray:
    return mni_coordinates()[:, striatum()].T
