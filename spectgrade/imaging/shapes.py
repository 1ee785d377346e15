"""Ellipsoids and poses in millimetres."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

Triple = tuple[float, float, float]

MIRROR = np.diag([-1.0, 1, 1, 1])


def pose_matrix(
    shift: ArrayLike = (0, 0, 0), degrees: ArrayLike = (0, 0, 0), stretch: ArrayLike = (1, 1, 1)
) -> np.ndarray:
    """Stretch along the axes, turn about x, y and z in that order, then shift."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * stretch
    matrix[:3, 3] = shift
    return matrix


@dataclass(frozen=True)
class Ellipsoid:
    centre: Triple
    radii: Triple
    degrees: Triple = (0, 0, 0)

    @property
    def matrix(self) -> np.ndarray:
        """Maps the unit ball onto the ellipsoid."""
        return pose_matrix(self.centre, self.degrees, self.radii)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """A mask over `points`, whose first axis holds x, y and z."""
        to_ball = np.linalg.inv(self.matrix)[:3].astype(np.float32)
        x, y, z = points
        return np.sum([(a * x + b * y + c * z + d) ** 2 for a, b, c, d in to_ball], axis=0) <= 1
