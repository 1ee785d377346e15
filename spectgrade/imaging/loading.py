"""The one front door for scans."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.imaging.alignment import align
from spectgrade.imaging.dicom import read_dicom
from spectgrade.imaging.discovery import ScanFile
from spectgrade.imaging.laterality import Convention
from spectgrade.imaging.nifti import read_nifti
from spectgrade.imaging.quality import inspect
from spectgrade.imaging.volume import MNI_AFFINE, Volume

# pydicom warns of every small breach of the standard, with no file name.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")


@dataclass(frozen=True)
class AlignedScan:
    volume: Volume
    """On the MNI grid, divided by its non-specific uptake, with NaN where it has no data."""
    moved: bool
    grid: str
    """The matrix and voxel size that it came with, in words."""
    technique: dict[str, float]
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    """From MNI millimetres to those that it came in."""


def read_volume(scan: ScanFile, convention: Convention | None = None) -> Volume:
    if scan.problem:
        raise ScanError(scan.problem)
    return read_dicom(scan.files) if scan.kind == "dicom" else read_nifti(scan.files, convention)


def load_in_mni(scan: ScanFile, convention: Convention | None = None) -> AlignedScan:
    """Raises ScanError, with the reason, for a scan that cannot be graded."""
    try:
        return in_mni(read_volume(scan, convention))
    except MemoryError:
        raise ScanError("The image does not fit in memory. Export a coarser matrix.") from None


def in_mni(volume: Volume) -> AlignedScan:
    alignment = align(volume)
    inspection = inspect(alignment)
    grid = "{}×{}×{} voxels of {:.3g}×{:.3g}×{:.3g} mm".format(
        *volume.voxels.shape, *volume.voxel_mm
    )
    cautions = volume.cautions + inspection.cautions
    volume = replace(volume, voxels=inspection.ratios, affine=MNI_AFFINE, cautions=cautions)
    return AlignedScan(volume, alignment.moved, grid, inspection.technique, alignment.pose)
