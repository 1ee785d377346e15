"""NIfTI images that keep what is known of a scan's origin and sides."""

import gzip
from pathlib import Path

import nibabel as nib

from spectgrade.geometry.volume import Volume
from spectgrade.readers.nifti import ORIGIN_MARKS, SIDES_UNKNOWN_MARK
from spectgrade.readers.record import Header
from spectgrade.storage.files import write_bytes


def nifti_image(volume: Volume, header: Header, *, in_mni: bool) -> nib.Nifti1Image:
    image = nib.Nifti1Image(volume.voxels, volume.affine)
    space = "mni" if in_mni else "scanner"
    image.set_sform(volume.affine, space)
    image.set_qform(volume.affine, space)
    image.header.set_xyzt_units("mm")
    description = ORIGIN_MARKS.get(header.origin, b"")
    if not header.sides_known:
        description += SIDES_UNKNOWN_MARK
    image.header["descrip"] = description
    return image


def write_nifti(path: Path, image: nib.Nifti1Image) -> None:
    """Gzipped. The same image always gives the same bytes."""
    write_bytes(path, gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
