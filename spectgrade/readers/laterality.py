"""Left and right in files that do not reliably record them."""

from dataclasses import replace
from typing import Literal, get_args

import nibabel as nib
import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE
from spectgrade.geometry.shapes import MIRROR
from spectgrade.geometry.volume import Volume
from spectgrade.readers.raw_scan import RawScan

Convention = Literal["radiological", "neurological"]
"""Whether voxels are stored from the patient's right to left (LAS), or left to right (RAS)."""

FORMS_DISAGREE = "the header's qform and sform disagree"


def parse_convention(name: str | None) -> Convention | None:
    for convention in (None, *get_args(Convention)):
        if name == convention:
            return convention
    raise SpectgradeError(f"--convention must be radiological or neurological; found '{name}'.")


def settle_sides(scan: RawScan, doubt: str, convention: Convention | None) -> RawScan:
    if convention is None:
        flags = (*scan.flags, Code.SIDES_UNKNOWN(cause=doubt))
        return replace(scan, header=replace(scan.header, sides_known=False), flags=flags)
    stored_rightward = "R" in nib.aff2axcodes(scan.volume.affine)
    if stored_rightward == (convention == "neurological"):
        return scan
    return replace(scan, volume=Volume(scan.volume.voxels, MIRROR @ scan.volume.affine))


def have_other_sides(sform: np.ndarray, qform: np.ndarray) -> bool:
    return bool(np.linalg.det(sform) * np.linalg.det(qform) < 0 or sform[0] @ qform[0] < 0)


def is_bare_mni_array(volume: Volume, *, has_geometry: bool) -> bool:
    """Whether it has the MNI shape and a library's default 1 mm voxels, which no head fits."""
    unit_voxels = np.allclose(abs(volume.affine[:3, :3]), np.eye(3))
    has_origin = has_geometry and volume.affine[:3, 3].any()
    return volume.voxels.shape == MNI_SHAPE and unit_voxels and not has_origin


def placed_on_mni_grid(scan: RawScan, convention: Convention | None) -> RawScan:
    placed = replace(scan, volume=Volume(scan.volume.voxels, MNI_AFFINE.copy()))
    doubt = "the image has no geometry, and is taken to be on the 2 mm MNI grid"
    return settle_sides(placed, doubt, convention)
