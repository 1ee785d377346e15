"""NIfTI files in and out."""

import gzip
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from spectgrade.errors import ScanError
from spectgrade.imaging.volume import Origin, Volume
from spectgrade.storage.files import write_bytes

# Written into the header, so that a made-up scan stays recognisable without its label table.
_ORIGIN_MARKS: dict[Origin, bytes] = {
    "simulated": b"spectgrade simulated",
    "synthetic": b"spectgrade synthetic",
}
_DAMAGE = (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, zlib.error)


def read_nifti(path: Path) -> Volume:
    try:
        image = nib.load(path)
        if not isinstance(image, nib.Nifti1Image):
            raise ScanError("The file is not NIfTI. Convert it to .nii or .nii.gz.")
        if len(image.shape) < 3 or np.prod(image.shape[3:]) != 1:
            raise ScanError(f"Expected one 3D volume, found the shape {image.shape}.")
        if not (image.header["qform_code"] or image.header["sform_code"]):
            raise ScanError("The header does not say which side is left. Set its sform or qform.")
        voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    except _DAMAGE as error:
        raise ScanError("The file is damaged or is not NIfTI. Export it again.") from error
    description = image.header["descrip"].item()
    marked = (origin for origin, mark in _ORIGIN_MARKS.items() if description.startswith(mark))
    return Volume(voxels, image.affine, next(marked, "acquired"))


def write_nifti(path: Path, volume: Volume, *, in_mni: bool) -> None:
    """Write a gzipped NIfTI-1 file. The same volume always gives the same bytes."""
    image = nib.Nifti1Image(volume.voxels, volume.affine)
    space = "mni" if in_mni else "scanner"
    image.set_sform(volume.affine, space)
    image.set_qform(volume.affine, space)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = _ORIGIN_MARKS.get(volume.origin, b"")
    write_bytes(path, gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
