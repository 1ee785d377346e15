"""A volume seen from MNI space. Only the voxels that are asked for are interpolated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE, MNI_VOXEL_MM, Region, values_at
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.geometry.volume import Volume, coarsened, sample_points
from spectgrade.kernels.intensities import mark_gaps
from spectgrade.kernels.sampling import sample_lattice


@dataclass(frozen=True)
class AlignedVolume:
    volume: Volume
    """With NaN where it has no data."""
    pose: np.ndarray
    """From MNI millimetres to the volume's."""

    @classmethod
    def of(cls, scan: Volume, pose: np.ndarray) -> Self:
        with_gaps = Volume(mark_gaps(scan.voxels), scan.affine)
        return cls(coarsened(with_gaps, MNI_VOXEL_MM), pose)

    def at(self, region: Region, shift: ArrayLike = (0, 0, 0)) -> np.ndarray:
        if self._on_grid and not np.any(shift):
            return values_at(self.volume.voxels, region.indices)
        return self.at_points(region.points, self.pose @ pose_matrix(shift))

    def at_points(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return sample_points(self.volume, pose, points)

    def box(self, start: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        """A block of the MNI grid, from the voxel with the indices `start`."""
        if self._on_grid:
            return self.volume.voxels[tuple(map(slice, np.ravel(start), np.add(start, shape)))]
        return self._on_lattice(self.pose @ MNI_AFFINE @ pose_matrix(start), shape)

    def whole(self) -> np.ndarray:
        return self.box((0, 0, 0), MNI_SHAPE)

    def _on_lattice(self, lattice: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return sample_lattice(self.volume.voxels, self.volume.to_index @ lattice, shape)

    @cached_property
    def _on_grid(self) -> bool:
        lattice = self.pose @ MNI_AFFINE
        same_shape = self.volume.voxels.shape == MNI_SHAPE
        return same_shape and np.allclose(self.volume.affine, lattice, atol=1e-3)
