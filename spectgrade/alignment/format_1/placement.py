"""Whether a scan already lies in MNI space: a quick look, before the cost of a registration."""

from functools import cache

import numpy as np

from spectgrade.alignment.format_2.smoothing import SmoothedScan
from spectgrade.alignment.format_2.templates import (
    HEAD_CENTRE,
    rough_head_template,
    striatum_template,
)

_LEAST_HEAD_FIT = 0.8
_MAX_SHIFT_MM = 5
# A shift along a striatum that has lost its putamen shows better in the outline of the head.
_MAX_HEAD_SHIFT_MM = 10
_MAX_TURN_DEGREES = 13
_MAX_SIZE_CHANGE = 0.07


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
