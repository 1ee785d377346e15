"""Whether a scan already lies in MNI space: a quick look, before the cost of a registration."""

from collections.abc import Callable

import numpy as np
from nibabel.affines import apply_affine

from spectgrade.imaging.regions import striatum
from spectgrade.imaging.shapes import pose_matrix
from spectgrade.imaging.template import (
    Template,
    about_head,
    rough_head_template,
    striatum_template,
)
from spectgrade.imaging.views import Views
from spectgrade.imaging.volume import MNI_AFFINE, MNI_SHAPE, Volume, mni_coordinates

# Normalised scans come on the standard grid, or on a part of it no smaller than SPM's box.
_SPM_BOX = np.array([(-78, -112, -50), (78, 76, 84)])
_BOX_SLACK_MM = 6

_LEAST_HEAD_FIT = 0.8
_MAX_SHIFT_MM = 5
_MAX_TURN_DEGREES = 13
_MAX_SIZE_CHANGE = 0.07


def claims_mni(scan: Volume) -> bool:
    """Whether a reoriented scan's grid is one that normalised scans come on."""
    if not np.allclose(scan.affine[:3, :3], np.diag(scan.voxel_mm), atol=1e-3):
        return False
    low, high = _corners(scan.affine, scan.voxels.shape)
    lowest, highest = _corners(MNI_AFFINE, MNI_SHAPE)
    margins = [low - lowest, _SPM_BOX[0] - low, highest - high, high - _SPM_BOX[1]]
    return bool(np.min(margins) >= -_BOX_SLACK_MM)


def _corners(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return apply_affine(affine, [(0, 0, 0), np.subtract(shape, 1)])


def looks_in_place(views: Views) -> bool:
    """True unless a shift, a turn or a change of size would fit the templates clearly better."""
    head = rough_head_template()
    if head.fit(views.rough, np.eye(4)).explained < _LEAST_HEAD_FIT:
        return False

    shift = _best_amounts(striatum_template(), views.striatum, pose_matrix, 6 * np.eye(3))
    turn = _best_amounts(head, views.rough, lambda by: about_head(degrees=by), 15 * np.eye(3))
    size = _best_amounts(
        head, views.rough, lambda by: about_head(stretch=1 + by), np.full((1, 3), 0.08)
    )
    return bool(
        np.linalg.norm(shift) * 6 <= _MAX_SHIFT_MM
        and abs(turn).max() * 15 <= _MAX_TURN_DEGREES
        and abs(size).max() * 0.08 <= _MAX_SIZE_CHANGE
    )


def _best_amounts(
    template: Template, view: Volume, move: Callable[[np.ndarray], np.ndarray], probes: np.ndarray
) -> np.ndarray:
    """The multiple of each probe at which the fit peaks, by a parabola through three fits."""
    here = template.fit(view, np.eye(4)).explained
    back, forth = np.array(
        [[template.fit(view, move(way * probe)).explained for probe in probes] for way in (-1, 1)]
    )
    return (forth - back) / np.maximum(2 * (2 * here - back - forth), 1e-9)


def striatal_distance_mm(pose: np.ndarray, other: np.ndarray) -> float:
    """How far apart two poses put the striatum's voxels, on average."""
    points = mni_coordinates()[:, striatum()].T
    return float(np.linalg.norm(apply_affine(pose - other, points), axis=1).mean())
