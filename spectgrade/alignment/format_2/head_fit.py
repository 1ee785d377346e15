"""Fitting the head's outline, from a pose that is near: its place, its tilt and its three sizes."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from spectgrade.alignment.format_2.least_squares import Prior, fit_step
from spectgrade.alignment.format_2.sampling import sample_points
from spectgrade.alignment.format_2.templates import HEAD_CENTRE
from spectgrade.alignment.format_2.weighted_parts import Template
from spectgrade.geometry.shapes import Triple
from spectgrade.geometry.volume import Volume

# Between the MNI head, which normalised scans have, and the smaller one of most people.
USUAL_SIZE = 0.96
_SIZE_SD = 0.06
_SHAPE_SD = 0.025
_TURN_SD = np.radians(20)
_POINTS_PER_BLOB = 15
# How far a unit of each motion moves a point of the outline, in mm.
_REACH_MM = np.repeat([1, 80, 80], 3)
_LONGEST_STEP_MM = 12


@dataclass(frozen=True)
class HeadPose:
    centre: np.ndarray
    rotation: Rotation
    log_sizes: np.ndarray
    explained: float = 0.0

    @classmethod
    def at(cls, centre: np.ndarray, degrees: Triple = (0, 0, 0)) -> "HeadPose":
        turn = Rotation.from_euler("xyz", degrees, degrees=True)
        return cls(centre, turn, np.full(3, np.log(USUAL_SIZE)))

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3] = self.rotation.as_matrix() * np.exp(self.log_sizes)
        matrix[:3, 3] = self.centre - matrix[:3, :3] @ HEAD_CENTRE
        return matrix

    @cached_property
    def prior(self) -> Prior:
        pull = [0, 0, 0, *-self.rotation.as_rotvec(), *(np.log(USUAL_SIZE) - self.log_sizes)]
        return Prior(_precision(), np.array(pull))

    @property
    def cost(self) -> float:
        """The lower, the more believable, going by both the misfit and how odd the pose is."""
        oddness = self.prior.pull @ _precision() @ self.prior.pull
        return float(np.log(1.02 - self.explained) + 0.02 * oddness)

    def moved(self, amounts: np.ndarray) -> "HeadPose":
        shift, turn, growth = np.split(amounts, 3)
        return HeadPose(
            self.centre + self.matrix[:3, :3] @ shift,
            self.rotation * Rotation.from_rotvec(turn),
            self.log_sizes + growth,
            self.explained,
        )


def fit_head(
    view: Volume, template: Template, pose: HeadPose, *, steps: int, tolerance_mm: float
) -> HeadPose:
    weights, motions = template.fit(view, pose.matrix).weights, _motions(template)
    for _ in range(steps):
        samples = sample_points(view, pose.matrix, template.points)
        step = fit_step(template, samples, motions, weights, pose.prior, _POINTS_PER_BLOB)
        if step is None:
            return replace(pose, explained=0.0)
        length = abs(step.amounts * _REACH_MM).max()
        pose = pose.moved(step.amounts * _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM))
        pose, weights = replace(pose, explained=step.explained), step.weights
        if length < tolerance_mm:
            break
    return pose


@cache
def _motions(template: Template) -> np.ndarray:
    """Three shifts, three turns about the head's centre, and three stretches from it."""
    arms = template.points.T - HEAD_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    stretches = [axis * arms for axis in np.eye(3)]
    return np.array([*shifts, *turns, *stretches]).swapaxes(1, 2).copy()


@cache
def _precision() -> np.ndarray:
    precision = np.diag([0, 0, 0, *[_TURN_SD**-2] * 3, 0, 0, 0])
    precision[6:, 6:] = np.linalg.inv(_SIZE_SD**2 + _SHAPE_SD**2 * np.eye(3))
    return precision
