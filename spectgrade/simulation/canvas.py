"""Painting ellipsoids into a scanner's voxels, with soft edges."""

import numpy as np


class Canvas:
    def __init__(self, shape: tuple[int, ...], voxel_to_mni: np.ndarray) -> None:
        self.activity = np.zeros(shape, np.float32)
        self.voxel_to_mni = voxel_to_mni

    def fill(self, ellipsoid: np.ndarray, uptake: float) -> None:
        box, share = self._cover(ellipsoid)
        self.activity[box] += share * (uptake - self.activity[box])

    def union(self, ellipsoids: list[np.ndarray]) -> np.ndarray:
        covered = np.zeros_like(self.activity)
        for box, share in map(self._cover, ellipsoids):
            np.maximum(covered[box], share, out=covered[box])
        return covered

    def _cover(self, ellipsoid: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
        """A box of voxels around an ellipsoid, and the share of each that lies inside it."""
        to_voxel = np.linalg.inv(self.voxel_to_mni) @ ellipsoid
        reach = np.linalg.norm(to_voxel[:3, :3], axis=1) + 1.5
        start, stop = np.clip(to_voxel[:3, 3] + [-reach, reach + 1], 0, self.activity.shape)
        box = tuple(slice(int(low), int(high)) for low, high in zip(start, stop, strict=True))
        i, j, k = (axis.astype(np.float32) for axis in np.ogrid[box])
        to_ball = np.linalg.inv(to_voxel)[:3].astype(np.float32)
        squares = [(a * i + b * j + d + c * k) ** 2 for a, b, c, d in to_ball]
        radius = np.sqrt(sum(squares)) + 1e-6
        steepness = (to_ball[:, :3] ** 2).sum(axis=1)
        slope = np.sqrt(sum(s * square for s, square in zip(steepness, squares, strict=True)))
        voxels_inside = (1 - radius) * radius / (slope + 1e-9)
        return box, np.clip(0.5 + voxels_inside, 0, 1)
