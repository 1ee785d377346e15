"""The one front door for scans."""

from dataclasses import replace

import nibabel as nib
import numpy as np

from spectgrade.errors import ScanError
from spectgrade.imaging.discovery import ScanFile
from spectgrade.imaging.nifti import read_nifti
from spectgrade.imaging.regions import reference_region
from spectgrade.imaging.volume import MNI_AFFINE, MNI_SHAPE, Volume


def load_in_mni(scan: ScanFile) -> Volume:
    """The scan on the MNI grid, divided by its non-specific uptake."""
    volume = read_nifti(scan.path)
    axes = nib.io_orientation(volume.affine)
    voxels = np.nan_to_num(nib.apply_orientation(volume.voxels, axes))
    affine = volume.affine @ nib.orientations.inv_ornt_aff(axes, volume.voxels.shape)
    if voxels.shape != MNI_SHAPE or not np.allclose(affine, MNI_AFFINE, atol=0.01):
        raise ScanError("The scan is not on the 91×109×91 MNI grid of 2 mm. Normalise it first.")
    reference = voxels[reference_region()].mean(dtype=float)
    if reference <= 0 or np.ptp(voxels) == 0:
        raise ScanError("The image is empty. Export it again.")
    return replace(volume, voxels=voxels / np.float32(reference), affine=MNI_AFFINE)
