"""Arrays on the MNI grid that were saved without their geometry."""

from dataclasses import replace

import numpy as np

from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE
from spectgrade.geometry.volume import Volume
from spectgrade.readers.laterality import Convention, settle_sides
from spectgrade.readers.record import RawScan


def is_bare_mni_array(volume: Volume, *, has_geometry: bool) -> bool:
    """No head fits into 91×109×91 mm, so these unit voxels are a library's default."""
    unit_voxels = np.allclose(abs(volume.affine[:3, :3]), np.eye(3))
    has_origin = has_geometry and volume.affine[:3, 3].any()
    return volume.voxels.shape == MNI_SHAPE and unit_voxels and not has_origin


def placed_on_mni_grid(scan: RawScan, convention: Convention | None) -> RawScan:
    placed = replace(scan, volume=Volume(scan.volume.voxels, MNI_AFFINE.copy()))
    doubt = "the image has no geometry, and is taken to be on the 2 mm MNI grid"
    return settle_sides(placed, doubt, convention)
