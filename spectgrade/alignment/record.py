"""Where MNI space lies in a scan."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from nibabel.affines import apply_affine

from spectgrade.alignment.smoothing import SmoothedScan
from spectgrade.alignment.templates import about_striatum
from spectgrade.geometry.atlas import striatum
from spectgrade.geometry.mni import mni_coordinates
from spectgrade.geometry.shapes import FLIP_Z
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
    smooth: SmoothedScan
    head_fit: float
    """The share of the scan's variance that the head template accounts for."""
    shifts: RegionShifts = field(default_factory=dict)
    open_top: bool = False
    """Whether the scan ends well below the vertex."""
    drift_mm: float = 0.0
    """For a pose that the user locked, how far the striatum seems to be from it."""

    @property
    def turned_over(self) -> bool:
        return bool(np.linalg.det(self.pose) < 0)

    def of_the_flipped_scan(self) -> "Alignment":
        scan = Volume(self.smooth.scan.voxels, FLIP_Z @ self.smooth.scan.affine)
        return replace(
            self,
            pose=FLIP_Z @ self.pose,
            head_pose=FLIP_Z @ self.head_pose,
            moved=True,
            smooth=replace(self.smooth, scan=scan),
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


def striatal_distance_mm(pose: np.ndarray, other: np.ndarray) -> float:
    """How far apart two poses put the striatum's voxels, on average."""
    return float(np.linalg.norm(apply_affine(pose - other, _striatal_points()), axis=1).mean())


@cache
def _striatal_points() -> np.ndarray:
    return mni_coordinates()[:, striatum()].T
