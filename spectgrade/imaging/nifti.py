"""NIfTI and Analyze files in, NIfTI out."""

import gzip
import logging
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip

from spectgrade.errors import ScanError
from spectgrade.imaging.laterality import Convention, settle_sides
from spectgrade.imaging.limits import check_affine, check_file, check_shape
from spectgrade.imaging.volume import Origin, Volume
from spectgrade.storage.files import write_bytes

# Written into the header, so that a made-up scan stays recognisable without its label table.
_ORIGIN_MARKS: dict[Origin, bytes] = {
    "simulated": b"spectgrade simulated",
    "synthetic": b"spectgrade synthetic",
}
_SIDES_UNKNOWN_MARK = b" sides unknown"
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_BEST_GZIP_RATIO = 1100
_DAMAGED = "The file is damaged, cut short, or not what its extension says. Export it again."

# nibabel prints its header repairs with no file name, which in a batch is only noise.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


def read_nifti(files: tuple[Path, ...], convention: Convention | None = None) -> Volume:
    """`files` is one .nii, or a header and its image."""
    stored_bytes = [check_file(path) for path in files][-1]
    if _is_gzipped(files[-1]):
        stored_bytes *= _BEST_GZIP_RATIO
    try:
        with np.errstate(all="ignore"):
            image = _open(files)
            check_shape(image.shape)
            if image.get_data_dtype().kind not in "iuf":
                raise ScanError("The voxels are colours or complex numbers. Export the counts.")
            if math.prod(image.shape) * image.get_data_dtype().itemsize > stored_bytes:
                raise ScanError(_DAMAGED)
            voxels = _voxels(image, files[-1])
            affine, doubt = _geometry(image)
    except ScanError:
        raise
    except Exception as error:  # A bad header can make nibabel raise almost anything.
        raise ScanError(_DAMAGED) from error
    check_affine(affine)
    description = image.header["descrip"].item()
    marked = (origin for origin, mark in _ORIGIN_MARKS.items() if description.startswith(mark))
    volume = Volume(voxels, affine, next(marked, "acquired"))
    return settle_sides(volume, doubt, convention) if doubt else volume


def _stream(path: Path) -> Any:
    # ISA-L decompresses twice as fast as zlib, and lets other threads run meanwhile.
    return igzip.open(path) if _is_gzipped(path) else path.open("rb")


def _is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


def _open(files: tuple[Path, ...]) -> Any:
    with _stream(files[0]) as stream:
        start = stream.read(540)
    if len(files) == 1:
        kinds: tuple[Any, ...] = (nib.Nifti2Image, nib.Nifti1Image)
        paths = {"image": files[0]}
    else:
        kinds = (nib.Nifti2Pair, nib.Nifti1Pair, nib.Spm2AnalyzeImage)
        # SPM keeps an Analyze image's orientation in a .mat file beside it.
        paths = {"header": files[0], "image": files[1], "mat": files[0].with_suffix(".mat")}
    kind = next(kind for kind in kinds if kind.header_class.may_contain_header(start))
    file_map = kind.make_file_map({role: str(path) for role, path in paths.items()})
    return kind.from_file_map(file_map, mmap=False)


def _voxels(image: Any, path: Path) -> np.ndarray:
    proxy = image.dataobj
    layout = (proxy.shape[:3], proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    with _stream(path) as stream:
        voxels = np.asarray(nib.arrayproxy.ArrayProxy(stream, layout, mmap=False), np.float32)
        # gzip checks its checksum only at the end, and nibabel stops just short of that.
        stream.read(2**20)
    return voxels


def _geometry(image: Any) -> tuple[np.ndarray, str]:
    """The affine in millimetres, and any reason to doubt its left and right."""
    header, affine = image.header, np.array(image.affine, float)
    if not isinstance(header, nib.Nifti1Header):
        return affine, "Analyze files do not record it"
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1)
    if _SIDES_UNKNOWN_MARK in header["descrip"].item():
        return affine, "the file that this was made from did not record it"
    if not (header["sform_code"] or header["qform_code"]):
        return affine, "the header has neither a qform nor an sform"
    if header["sform_code"] and header["qform_code"]:
        sform, qform = header.get_sform()[:3, :3], header.get_qform()[:3, :3]
        if np.linalg.det(sform) * np.linalg.det(qform) < 0 or sform[0] @ qform[0] < 0:
            return affine, "the header's qform and sform disagree"
    return affine, ""


def write_nifti(path: Path, volume: Volume, *, in_mni: bool) -> None:
    """Write a gzipped NIfTI-1 file. The same volume always gives the same bytes."""
    image = nib.Nifti1Image(volume.voxels, volume.affine)
    space = "mni" if in_mni else "scanner"
    image.set_sform(volume.affine, space)
    image.set_qform(volume.affine, space)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = _ORIGIN_MARKS.get(volume.origin, b"") + (
        b"" if volume.sides_known else _SIDES_UNKNOWN_MARK
    )
    write_bytes(path, gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
