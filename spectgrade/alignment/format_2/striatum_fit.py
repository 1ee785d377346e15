"""Fitting the striata: first the pose of both, then where each side's nuclei lie within it.

Nothing here stretches or shrinks. A putamen that has lost its tail is matched by giving the tail no
weight, so its region stays where the tail was.
"""

from functools import cache

import numpy as np

from spectgrade.alignment.format_2.least_squares import Prior, fit_step
from spectgrade.alignment.format_2.sampling import sample_points
from spectgrade.alignment.format_2.templates import (
    STRIATUM_CENTRE,
    about_striatum,
    caudate_share,
    following_template,
)
from spectgrade.alignment.record import RegionShifts
from spectgrade.geometry.atlas import SIDES
from spectgrade.geometry.volume import Volume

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


def fit_striata(
    view: Volume, start: np.ndarray, *, locked: bool = False
) -> tuple[np.ndarray, RegionShifts]:
    """The refined pose, or `start` if that is `locked`, and the nuclei's shifts."""
    template, motions = following_template(), _motions()
    sds = _SDS.copy()
    if locked:
        sds[:_POSE] = 1e-6
    amounts, weights = np.zeros(len(sds)), template.fit(view, start).weights
    for _ in range(_STEPS):
        points = template.points + np.tensordot(amounts[_POSE:], motions[_POSE:], 1)
        samples = sample_points(view, _moved(start, amounts), points)
        prior = Prior(np.diag(sds**-2), -amounts)
        step = fit_step(template, samples, motions, weights, prior, _POINTS_PER_BLOB)
        if step is None:
            break
        length = abs(step.amounts * _REACH_MM).max()
        amounts += step.amounts * _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM)
        weights = step.weights
        if length < _TOLERANCE_MM:
            break
    shifts = {}
    for side, sign in zip(SIDES, (-1, 1), strict=True):
        for nucleus, in_caudate in (("putamen", 0), ("caudate", 1)):
            own = _nuclear_motions(np.array([sign]), np.array([in_caudate]))[..., 0]
            shifts[f"{nucleus}_{side}"] = amounts[_POSE:] @ own
    return start if locked else _moved(start, amounts), shifts


def _moved(pose: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return pose @ about_striatum(amounts[:3], np.degrees(amounts[3:6]))


@cache
def _motions() -> np.ndarray:
    points = following_template().points
    arms = points.T - STRIATUM_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape).T for axis in np.eye(3)]
    turns = [np.cross(axis, arms).T for axis in np.eye(3)]
    return np.array([*shifts, *turns, *_nuclear_motions(np.tanh(points[0] / 5), caudate_share())])


def _nuclear_motions(side: np.ndarray, in_caudate: np.ndarray) -> np.ndarray:
    """For points on a `side` from -1 to 1. None moves both sides alike: that is the pose's part."""
    x, y, z = np.eye(3)[..., None]
    apart = [x * side, y * side, z * side]
    caudates = [x * side * in_caudate, y * in_caudate, z * in_caudate]
    odd_caudate = [x * in_caudate, y * side * in_caudate, z * side * in_caudate]
    return np.array([*apart, *caudates, *odd_caudate])
