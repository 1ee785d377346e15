"""Finding where MNI space lies in a scan.

The head's outline gives the size and a first pose. The striatum then refines the pose, rigidly:
its length is the signal, so it never has a say in the size.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from spectgrade.alignment.format_1.optimiser import Search, improve_pose
from spectgrade.alignment.format_2.sampling import smoothed
from spectgrade.alignment.format_2.smoothing import SmoothedScan
from spectgrade.alignment.format_2.templates import (
    HEAD_CENTRE,
    STRIATUM_CENTRE,
    about_head,
    head_template,
    rough_head_template,
    striatum_template,
)
from spectgrade.alignment.format_2.weighted_parts import Template
from spectgrade.errors import ScanError
from spectgrade.geometry.shapes import pose_matrix, pose_sizes, turn_degrees
from spectgrade.geometry.volume import Volume

_USUAL_SIZE = 0.93
_SMALL_SIZE = 0.87
_AIR_GAP_VOXELS = 3
_SHAPE_DISCOUNT = 0.5
_CROWN_MM = 90
_VERTEX_TO_CENTRE_MM = 76
_START_TURNS = list(product((-30, -15, 0, 15, 30), (-22, 0, 22), (-24, 0, 24)))
_STARTS_PURSUED = 3

_ROUGH = Search("similarity", HEAD_CENTRE, lever_mm=50, first_step_mm=4, steps=25)
_HEAD = Search("stretch", HEAD_CENTRE, lever_mm=50, first_step_mm=1.5, steps=15, rounds=2)
_STRIATUM = Search("rigid", STRIATUM_CENTRE, lever_mm=40, first_step_mm=1.5, steps=10, rounds=2)


def find_pose(scan: Volume) -> tuple[np.ndarray, np.ndarray, SmoothedScan]:
    """Matrices from MNI to the scan's millimetres, for striatum and head, and the scan's smooth."""
    smooth, centre = _locate_head(scan)
    rough = _rough_pose(smooth.rough, centre)
    pose = _refine(smooth.head, head_template(), rough, _HEAD)
    if _size(pose) < _SMALL_SIZE:
        # Either a small head, or a brain with no scalp to be seen around it.
        regrown = rough @ about_head(stretch=[_USUAL_SIZE / _size(rough)] * 3)
        bare = _refine(smooth.head, head_template(scalp_optional=True), regrown, _HEAD)
        pose = min(pose, bare, key=lambda option: abs(_size(option) - _USUAL_SIZE))
    # Heads differ in shape more than their striata do, so only part of it is believed.
    start = pose @ about_head(stretch=(_size(pose) / pose_sizes(pose)) ** _SHAPE_DISCOUNT)
    # Centred first, or a sideways shift could pass for two different patterns of loss.
    start = _refine(smooth.striatum, striatum_template(sides_alike=True), start, _STRIATUM)
    return _refine(smooth.striatum, striatum_template(), start, _STRIATUM), pose, smooth


def _refine(view: Volume, template: Template, pose: np.ndarray, search: Search) -> np.ndarray:
    """Fit the template's weights and its pose in turn."""
    for _ in range(search.rounds):
        pose = improve_pose(view, template, template.fit(view, pose).weights, pose, search)
    return pose


def _size(pose: np.ndarray) -> float:
    return np.cbrt(np.linalg.det(pose))


def _locate_head(scan: Volume) -> tuple[SmoothedScan, np.ndarray]:
    """The scan's smooth and the head's centre, found from the vertex: the body may be in view."""
    values = smoothed(scan, 16).voxels
    # The hottest litre is more than glands and striata can fill, and holds none of FBP's streaks.
    litre = min(int(1e6 / scan.voxel_mm.prod()), values.size // 2)
    level = float(np.sort(values, axis=None)[-litre - 1])
    if not level > 0:
        raise ScanError("There is no head in the image. Check that this is the brain's volume.")
    blobs, _ = ndimage.label(values > 0.55 * level)
    head = blobs == np.bincount(blobs.ravel())[1:].argmax() + 1
    points = scan.affine[:3, :3] @ head.nonzero() + scan.affine[:3, 3:]
    vertex = np.percentile(points[2], 99.9)
    crown = points[2] > vertex - _CROWN_MM
    x, y, _ = points[:, crown].mean(axis=1)
    air = ~ndimage.maximum_filter(head, _AIR_GAP_VOXELS * 2 + 1) & (values != 0)
    air[..., : head.nonzero()[2][crown].min()] = False
    streaks = min(np.percentile(values[air], 90) / level, 0.45) if air.any() else 0
    return SmoothedScan(scan, level, streaks), np.array([x, y, vertex - _VERTEX_TO_CENTRE_MM])


def _rough_pose(view: Volume, centre: np.ndarray) -> np.ndarray:
    template = rough_head_template()

    def quality(pose: np.ndarray) -> float:
        # A head is nearly round, so of two poses that fit alike, the more upright is believed.
        return template.fit(view, pose).explained - 0.01 * (turn_degrees(pose) / 35) ** 2

    starts = [
        pose_matrix(centre, turn, [_USUAL_SIZE] * 3) @ pose_matrix(np.negative(HEAD_CENTRE))
        for turn in _START_TURNS
    ]
    poses = [
        improve_pose(view, template, template.usual_weights, start, _ROUGH)
        for start in sorted(starts, key=quality)[-_STARTS_PURSUED:]
    ]
    return max(poses, key=quality)
