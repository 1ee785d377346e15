"""The alignment of the `following` method: the head first, and then the striata within it."""

from dataclasses import replace
from functools import cache

import numpy as np

from spectgrade.alignment.pose import (
    Alignment,
    AlignmentOptions,
    RegionShifts,
    striatal_distance_mm,
)
from spectgrade.compat.following.head_fit import HeadImage, HeadPose, find_head, is_convincing
from spectgrade.compat.following.least_squares import LEAST_NOISE, fit_step
from spectgrade.compat.following.sampling import sample_points
from spectgrade.compat.following.templates import (
    about_striatum,
    caudate_share,
    following_template,
    outline_template,
)
from spectgrade.geometry.atlas import SIDES, STRIATUM_CENTRE
from spectgrade.geometry.mni import claims_mni
from spectgrade.geometry.volume import Volume, upside_down
from spectgrade.kernels.least_squares import Prior

# In a head's `cost`. A slab looks much the same either way up, and is then left as it is.
_UPSIDE_DOWN_MARGIN = 0.1
_IN_PLACE_MM = 5

_POINTS_PER_BLOB = 25
_STEPS = 12
_TOLERANCE_MM = 0.1
_LONGEST_STEP_MM = 3
# What anatomy and the head's fit leave open, as standard deviations along x, y and z.
_SHIFT_SD_MM = (4, 4, 5)
# A head is nearly round from the front, so it shows its roll less well than its yaw.
_TURN_SD = np.radians((5, 5, 3))
# Toward the sides; then one side forward and up, with the other back and down.
_APART_SD_MM = (2.5, 0.5, 0.5)
# Of both caudates against their putamina, and of one against the other.
_CAUDATE_SD_MM = (1.3, 0.7, 0.7)
_CAUDATE_ODD_SD_MM = (0.5, 0.4, 0.4)
_SDS = np.r_[_SHIFT_SD_MM, _TURN_SD, _APART_SD_MM, _CAUDATE_SD_MM, _CAUDATE_ODD_SD_MM]
_POSE = 6
_REACH_MM = np.r_[np.ones(3), np.full(3, 25), np.ones(9)]


def align(scan: Volume, options: AlignmentOptions) -> Alignment:
    found = _as_given(scan) if options.as_given else find_alignment(scan)
    if not (options.nudge or options.as_given):
        return found
    pose, view = options.nudged(found.pose), found.smooth
    drift_mm = striatal_distance_mm(fit_striata(view, pose)[0], pose) if options.as_given else 0
    return replace(
        found,
        pose=pose,
        head_pose=pose if options.as_given else found.head_pose,
        shifts=fit_striata(view, pose, locked=True)[1],
        drift_mm=drift_mm,
    )


def find_alignment(scan: Volume) -> Alignment:
    image = HeadImage.of(scan)
    head = find_head(image)
    if not is_convincing(head, image):
        flipped = HeadImage.of(upside_down(scan))
        other = find_head(flipped)
        if other.cost < head.cost - _UPSIDE_DOWN_MARGIN:
            return _refine(flipped, other).of_the_flipped_scan()
    found = _refine(image, head)
    in_place = claims_mni(scan) and striatal_distance_mm(found.pose, np.eye(4)) < _IN_PLACE_MM
    return replace(found, moved=not in_place)


def _refine(image: HeadImage, head: HeadPose) -> Alignment:
    pose, shifts = fit_striata(image.smooth.striatum, head.matrix)
    fit = _head_fit(image, head.matrix)
    view, head_uptake = image.smooth.striatum, image.smooth.head_uptake
    return Alignment(pose, head.matrix, True, view, head_uptake, fit, shifts, image.open_top)


def _as_given(scan: Volume) -> Alignment:
    image = HeadImage.of(scan)
    view, head_uptake = image.smooth.striatum, image.smooth.head_uptake
    return Alignment(np.eye(4), np.eye(4), False, view, head_uptake, _head_fit(image, np.eye(4)))


def _head_fit(image: HeadImage, pose: np.ndarray) -> float:
    """Rate the head's fit on the smoothest copy, where noise does not pass for a misshape."""
    return outline_template(scalp_optional=True).fit(image.smooth.rough, pose).explained


def fit_striata(
    view: Volume, start: np.ndarray, *, locked: bool = False
) -> tuple[np.ndarray, RegionShifts]:
    """Refine the pose `start`, unless that is `locked`, and find the nuclei's shifts."""
    template, jacobian = following_template(), _jacobian()
    sds = _SDS.copy()
    if locked:
        sds[:_POSE] = 1e-6
    parameters, weights = np.zeros(len(sds)), template.fit(view, start).weights
    for _ in range(_STEPS):
        points = template.points + np.tensordot(parameters[_POSE:], jacobian[_POSE:], 1)
        samples = sample_points(view, _moved(start, parameters), points)
        prior = Prior(np.diag(sds**-2), -parameters, _POINTS_PER_BLOB, LEAST_NOISE)
        step = fit_step(template, samples, jacobian, weights, prior)
        if step is None:
            break
        length = abs(step.parameters * _REACH_MM).max()
        parameters += step.parameters * _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM)
        weights = step.weights
        if length < _TOLERANCE_MM:
            break
    shifts = {}
    for side, sign in zip(SIDES, (-1, 1), strict=True):
        for nucleus, in_caudate in (("putamen", 0), ("caudate", 1)):
            own = _nuclear_jacobian(np.array([sign]), np.array([in_caudate]))[..., 0]
            shifts[f"{nucleus}_{side}"] = parameters[_POSE:] @ own
    return start if locked else _moved(start, parameters), shifts


def _moved(pose: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    return pose @ about_striatum(parameters[:3], np.degrees(parameters[3:6]))


@cache
def _jacobian() -> np.ndarray:
    points = following_template().points
    arms = points.T - STRIATUM_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape).T for axis in np.eye(3)]
    turns = [np.cross(axis, arms).T for axis in np.eye(3)]
    return np.array([*shifts, *turns, *_nuclear_jacobian(np.tanh(points[0] / 5), caudate_share())])


def _nuclear_jacobian(side: np.ndarray, in_caudate: np.ndarray) -> np.ndarray:
    """Say how the nuclei's parameters move points on a `side` from -1 to 1, within the pose."""
    x, y, z = np.eye(3)[..., None]
    apart = [x * side, y * side, z * side]
    caudates = [x * side * in_caudate, y * in_caudate, z * in_caudate]
    odd_caudate = [x * in_caudate, y * side * in_caudate, z * side * in_caudate]
    return np.array([*apart, *caudates, *odd_caudate])
