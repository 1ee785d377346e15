"""A volume whose every voxel and axis differs, so that any misreading shows."""

import nibabel as nib
import numpy as np

from spectgrade.geometry.volume import Volume

VOLUME = Volume(
    np.arange(4 * 5 * 6.0).reshape(4, 5, 6),
    nib.affines.from_matvec(np.diag([2.5, 3, 4]), [7, 8, 9]),
)


def assert_same(volume, voxels=VOLUME.voxels):
    assert np.allclose(volume.voxels, voxels)
    assert np.allclose(volume.affine, VOLUME.affine)
