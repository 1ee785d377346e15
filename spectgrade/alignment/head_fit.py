"""Fitting the head's outline, from a pose that is near: its place, its tilt and its three sizes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from spectgrade.alignment.templates import Template
from spectgrade.geometry.shapes import Triple, rotation_matrix
from spectgrade.geometry.volume import Volume, sample_points
from spectgrade.kernels.least_squares import LeastSquares, Prior

HEAD_CENTRE = np.array([0.0, -14, 5])
LEAST_SEEN = 0.15

# Between the MNI head, which normalised scans have, and the smaller one of most people.
_USUAL_SIZES = np.array([0.96, 0.96, 0.93])
_SIZE_SD, _SHAPE_SD, _TURN_SD = 0.06, 0.035, math.radians(20)
_PRECISION = np.diag([0, 0, 0, *[_TURN_SD**-2] * 3, 0, 0, 0])
_PRECISION[6:, 6:] = np.linalg.inv(_SIZE_SD**2 + _SHAPE_SD**2 * np.eye(3))
_POINTS_PER_BLOB = 15
_LEAST_NOISE = 0.03
# How far a unit of each parameter moves a point of the outline.
_REACH_MM = np.repeat([1, 80, 80], 3)
_LONGEST_STEP_MM = 12


@dataclass(frozen=True)
class HeadPose:
    centre: np.ndarray
    angles: np.ndarray
    """Pitch, roll and yaw, in radians."""
    sizes: np.ndarray
    explained: float = 0.0
    """The share of the scan's variance that the template accounts for."""

    @classmethod
    def at(cls, centre: np.ndarray, degrees: Triple = (0, 0, 0)) -> "HeadPose":
        return cls(centre, np.radians(degrees), _USUAL_SIZES)

    @classmethod
    def in_place(cls) -> "HeadPose":
        return cls(HEAD_CENTRE, np.zeros(3), np.ones(3))

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3] = rotation_matrix(self.angles) * self.sizes
        matrix[:3, 3] = self.centre - matrix[:3, :3] @ HEAD_CENTRE
        return matrix

    @cached_property
    def pull(self) -> np.ndarray:
        """The step that would make it upright and of the usual sizes."""
        return np.concatenate([(0, 0, 0), -self.angles, np.log(_USUAL_SIZES / self.sizes)])

    @property
    def cost(self) -> float:
        """The lower, the more believable, going by both the misfit and how odd the pose is."""
        oddness = self.pull @ _PRECISION @ self.pull
        return float(misfit(self.explained) + 0.02 * oddness)

    def moved(self, step: np.ndarray, explained: float) -> "HeadPose":
        centre = self.centre + self.matrix[:3, :3] @ step[:3]
        turned = rotation_matrix(self.angles) @ rotation_matrix(step[3:6])
        return HeadPose(centre, _angles_of(turned), self.sizes * np.exp(step[6:]), explained)


def misfit(explained: float) -> float:
    """On a scale where differences weigh alike in clean and in noisy scans."""
    return math.log(1.02 - explained)


def explained_at(view: Volume, template: Template, pose: np.ndarray) -> float:
    """The share of the view's variance that the template accounts for at this pose."""
    fit = _problem(template).solve(sample_points(view, pose, template.points))
    return fit.explained if fit.seen >= LEAST_SEEN else 0.0


def fit_head(
    view: Volume, template: Template, pose: HeadPose, *, steps: int, tolerance_mm: float
) -> HeadPose:
    problem = _problem(template)
    for _ in range(steps):
        prior = Prior(_PRECISION, pose.pull, _POINTS_PER_BLOB, _LEAST_NOISE)
        fit = problem.solve(sample_points(view, pose.matrix, template.points), prior)
        if fit.seen < LEAST_SEEN or not np.isfinite(length := abs(fit.step * _REACH_MM).max()):
            return replace(pose, explained=0.0)
        pose = pose.moved(
            fit.step * _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM), fit.explained
        )
        if length < tolerance_mm:
            break
    return pose


def _angles_of(rotation: np.ndarray) -> np.ndarray:
    (xx, _, _), (yx, _, _), (zx, zy, zz) = rotation.tolist()
    return np.array([math.atan2(zy, zz), math.atan2(-zx, math.hypot(zy, zz)), math.atan2(yx, xx)])


@lru_cache(32)
def _problem(template: Template) -> LeastSquares:
    """With three shifts, three turns about the head's centre, and three stretches from it."""
    arms = template.points.T - HEAD_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    stretches = [axis * arms for axis in np.eye(3)]
    jacobian = np.array([*shifts, *turns, *stretches]).swapaxes(1, 2)
    return LeastSquares(template.images, template.gradients, jacobian, template.trust)
