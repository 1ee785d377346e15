"""Finding where MNI space lies in a scan.

The head's outline gives the size and a first pose. The striatum then refines the pose, rigidly:
its length is the signal, so it never has a say in the size.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk  # noqa: N813
from scipy import ndimage

from spectgrade.compat.following.least_squares import Template
from spectgrade.compat.following.sampling import SmoothedScan, smoothed
from spectgrade.compat.following.templates import (
    HEAD_CENTRE,
    about_head,
    head_template,
    rough_head_template,
    striatum_template,
)
from spectgrade.flags import Code, ScanError
from spectgrade.geometry.atlas import STRIATUM_CENTRE
from spectgrade.geometry.shapes import Triple, pose_matrix, pose_sizes, turn_degrees
from spectgrade.geometry.volume import Volume

_TRANSFORMS: dict[str, Any] = {
    "similarity": sitk.Similarity3DTransform,
    "stretch": sitk.ScaleVersor3DTransform,
    "rigid": sitk.Euler3DTransform,
}
# Pitch, roll, yaw, then the shifts. One-sided loss mimics roll and yaw, which the head shows well.
_RIGID_EAGERNESS = (1, 0.15, 0.15, 1, 1, 1)

_USUAL_SIZE = 0.93
_SMALL_SIZE = 0.87
_AIR_GAP_VOXELS = 3
_SHAPE_DISCOUNT = 0.5
_CROWN_MM = 90
_VERTEX_TO_CENTRE_MM = 76
_START_TURNS = list(product((-30, -15, 0, 15, 30), (-22, 0, 22), (-24, 0, 24)))
_STARTS_PURSUED = 3


@dataclass(frozen=True)
class Search:
    freedom: Literal["similarity", "stretch", "rigid"]
    pivot: Triple
    lever_mm: float
    """The unit of length that makes a step in shift about as telling as one in turn or size."""
    first_step_mm: float
    steps: int
    rounds: int = 1


def improve_pose(
    view: Volume, template: Template, weights: np.ndarray, pose: np.ndarray, search: Search
) -> np.ndarray:
    shrink = pose_matrix(stretch=[1 / search.lever_mm] * 3)
    to_units = shrink @ pose_matrix(np.negative(search.pivot))
    lattice = to_units @ template.affine
    change = _TRANSFORMS[search.freedom]()
    method = sitk.ImageRegistrationMethod()
    # Scans run side by side, and with one thread each the sums have a fixed order.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(_image(template.mask.astype(np.uint8), lattice))
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetSmoothingSigmasPerLevel([0])
    step = search.first_step_mm / search.lever_mm
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step,
        minStep=step / 15,
        numberOfIterations=search.steps,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-9,
    )
    if search.freedom == "rigid":
        method.SetOptimizerWeights(_RIGID_EAGERNESS)
    method.SetInitialTransform(change)
    try:
        method.Execute(
            _image(template.picture(weights), lattice),
            _image(view.voxels, to_units @ np.linalg.inv(pose) @ view.affine),
        )
    except RuntimeError:  # Too little overlap, which the quality checks go on to report.
        return pose
    matrix = pose_matrix(change.GetTranslation())
    matrix[:3, :3] = np.reshape(change.GetMatrix(), (3, 3))
    return pose @ np.linalg.inv(to_units) @ matrix @ to_units


def _image(voxels: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.T)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


_ROUGH = Search("similarity", HEAD_CENTRE, lever_mm=50, first_step_mm=4, steps=25)
_HEAD = Search("stretch", HEAD_CENTRE, lever_mm=50, first_step_mm=1.5, steps=15, rounds=2)
_STRIATUM = Search("rigid", STRIATUM_CENTRE, lever_mm=40, first_step_mm=1.5, steps=10, rounds=2)


def find_pose(scan: Volume) -> tuple[np.ndarray, np.ndarray, SmoothedScan]:
    """Register a scan. Return the striatum's pose, the head's, and the smoothed scan."""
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
    """Smooth the scan, and find the head's centre from its vertex: the body may be in view."""
    values = smoothed(scan, 16).voxels
    # The hottest litre is more than glands and striata can fill, and holds none of FBP's streaks.
    litre = min(int(1e6 / scan.voxel_mm.prod()), values.size // 2)
    head_uptake = float(np.sort(values, axis=None)[-litre - 1])
    if not head_uptake > 0:
        raise ScanError(Code.NO_HEAD())
    blobs, _ = ndimage.label(values > 0.55 * head_uptake)
    head = blobs == np.bincount(blobs.ravel())[1:].argmax() + 1
    points = scan.affine[:3, :3] @ head.nonzero() + scan.affine[:3, 3:]
    vertex = np.percentile(points[2], 99.9)
    crown = points[2] > vertex - _CROWN_MM
    x, y, _ = points[:, crown].mean(axis=1)
    air = ~ndimage.maximum_filter(head, _AIR_GAP_VOXELS * 2 + 1) & (values != 0)
    air[..., : head.nonzero()[2][crown].min()] = False
    streaks = min(np.percentile(values[air], 90) / head_uptake, 0.45) if air.any() else 0
    return SmoothedScan(scan, head_uptake, streaks), np.array([x, y, vertex - _VERTEX_TO_CENTRE_MM])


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
