"""Where MNI space lies in a scan."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from spectgrade.geometry.atlas import STRIATUM_CENTRE, striatum
from spectgrade.geometry.mni import Region
from spectgrade.geometry.shapes import FLIP_Z, pose_matrix
from spectgrade.geometry.volume import Volume

RegionShifts = dict[str, np.ndarray]
"""How far each nucleus lies from its usual place, in mm, with keys like "caudate_left"."""


@dataclass(frozen=True)
class Alignment:
    pose: np.ndarray
    """From MNI millimetres to the scan's."""
    head_pose: np.ndarray
    """The same, as the outline of the head alone has it."""
    moved: bool
    """False if the scan was in MNI space already."""
    smooth: Volume
    """The scan in voxels of about 4 mm, lightly smoothed, as a ratio to `level`."""
    level: float
    head_fit: float
    """The share of the scan's variance that the head template accounts for."""
    shifts: RegionShifts = field(default_factory=dict)
    open_top: bool = False
    """Whether the scan ends well below the vertex."""
    may_be_upside_down: bool = False
    """Whether it fits better turned over, but not by enough to do that."""
    drift_mm: float = 0.0
    """For a pose that the user locked, how far the striatum seems to be from it."""

    @property
    def turned_over(self) -> bool:
        return bool(np.linalg.det(self.pose) < 0)

    def of_the_flipped_scan(self) -> "Alignment":
        return replace(
            self,
            pose=FLIP_Z @ self.pose,
            head_pose=FLIP_Z @ self.head_pose,
            moved=True,
            smooth=Volume(self.smooth.voxels, FLIP_Z @ self.smooth.affine),
        )


@dataclass(frozen=True)
class Guidance:
    """What the user has said about a scan's alignment."""

    as_given: bool = False
    nudge: tuple[float, ...] = ()
    """Millimetres along x, y and z, then degrees about them, by which to move the aligned scan."""

    def nudged(self, pose: np.ndarray) -> np.ndarray:
        if not self.nudge:
            return pose
        return pose @ np.linalg.inv(about_striatum(self.nudge[:3], self.nudge[3:]))


def about_striatum(shift: ArrayLike, degrees: ArrayLike) -> np.ndarray:
    """A turn about the striatum's centre, and then a shift."""
    matrix = pose_matrix(np.add(STRIATUM_CENTRE, shift), degrees)
    matrix[:3, 3] -= matrix[:3, :3] @ STRIATUM_CENTRE
    return matrix


def striatal_distance_mm(pose: np.ndarray, other: np.ndarray) -> float:
    """How far apart two poses put the striatum's voxels, on average."""
    x, y, z = (pose - other)[:3] @ _striatal_points()
    return float(np.sqrt(x * x + y * y + z * z).mean())


@cache
def _striatal_points() -> np.ndarray:
    points = Region.of(striatum()).points
    return np.vstack([points, np.ones(points.shape[1])])
