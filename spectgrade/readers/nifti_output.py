"""NIfTI images that keep what is known of a scan's origin and sides."""

from pathlib import Path

import nibabel as nib
from isal import igzip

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
    write_bytes(path, gzipped(image))


def gzipped(image: nib.Nifti1Image) -> bytes:
    """The same image always gives the same bytes."""
    return igzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
