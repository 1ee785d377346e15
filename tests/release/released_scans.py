"""The scans whose results release 0.2.0 gave: those in `scans/`, and altered copies of them."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
from pydicom.uid import generate_uid
from scipy import ndimage

SCANS = Path(__file__).with_name("scans")
FIRST = ("empty.nii", "in-mni.nii.gz", "native.dcm")
"""Those that the stored results folders hold."""


def write_scans(folder):
    shutil.copytree(SCANS, folder, ignore=shutil.ignore_patterns("labels.csv"))
    native, in_mni = nib.load(SCANS / "native.nii.gz"), nib.load(SCANS / "in-mni.nii.gz")
    voxels = in_mni.get_fdata()
    x, y, z = np.indices(voxels.shape)
    brain = ((x - 45) / 35) ** 2 + ((y - 55) / 45) ** 2 + ((z - 40) / 35) ** 2 < 1
    altered = {
        "upside-down": (native.get_fdata()[..., ::-1], native.affine),
        "slab": (voxels[..., 14:62], in_mni.affine),
        "masked": (voxels * brain, in_mni.affine),
        "shifted": (np.roll(voxels, 5, axis=1), in_mni.affine),
        "offset": (voxels + 100, in_mni.affine),
    }
    for name, (values, affine) in altered.items():
        nib.save(nib.Nifti1Image(values.astype(np.float32), affine), folder / f"{name}.nii")
    return folder


def write_examination(path, number):
    """`native.dcm` as the scan of the patient P`number`."""
    scan = pydicom.dcmread(SCANS / "native.dcm")
    scan.PatientID = f"P{number}"
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(scan, keyword, generate_uid(entropy_srcs=[keyword, str(number)]))
    scan.file_meta.MediaStorageSOPInstanceUID = scan.SOPInstanceUID
    scan.save_as(path)
    return path


def moments(path):
    voxels = nib.load(path).get_fdata()
    return [float(one) for one in (voxels.mean(), voxels.std(), *ndimage.center_of_mass(voxels))]
