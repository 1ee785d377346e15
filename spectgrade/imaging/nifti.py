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
            header, affine = _header(files)
            shape, number = header.get_data_shape(), header.get_data_dtype()
            check_shape(shape)
            if number.kind not in "iuf":
                raise ScanError("The voxels are colours or complex numbers. Export the counts.")
            if math.prod(shape) * number.itemsize > stored_bytes:
                raise ScanError(_DAMAGED)
            voxels = _voxels(header, files[-1])
            affine, doubt = _geometry(header, affine)
    except ScanError:
        raise
    except Exception as error:  # A bad header can make nibabel raise almost anything.
        raise ScanError(_DAMAGED) from error
    check_affine(affine)
    description = header["descrip"].item()
    marked = (origin for origin, mark in _ORIGIN_MARKS.items() if description.startswith(mark))
    volume = Volume(voxels, affine, next(marked, "acquired"))
    return settle_sides(volume, doubt, convention) if doubt else volume


def _stream(path: Path) -> Any:
    # ISA-L decompresses twice as fast as zlib, and lets other threads run meanwhile.
    return igzip.open(path) if _is_gzipped(path) else path.open("rb")


def _is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


def _header(files: tuple[Path, ...]) -> tuple[Any, np.ndarray]:
    """The header and its affine, without the cost of building one of nibabel's images."""
    with _stream(files[0]) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
    single = nib.Nifti2Header, nib.Nifti1Header
    paired = nib.nifti2.Nifti2PairHeader, nib.nifti1.Nifti1PairHeader
    for kind in single if len(files) == 1 else paired:
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr])
            return header, header.get_best_affine()
    if len(files) == 1 or not nib.Spm2AnalyzeHeader.may_contain_header(start):
        raise ScanError(_DAMAGED)
    # SPM keeps an Analyze image's orientation in a .mat file beside it.
    paths = {"header": files[0], "image": files[1], "mat": files[0].with_suffix(".mat")}
    file_map = nib.Spm2AnalyzeImage.make_file_map({role: str(at) for role, at in paths.items()})
    affine = nib.Spm2AnalyzeImage.from_file_map(file_map, mmap=False).affine
    return nib.Spm2AnalyzeHeader(start[: nib.Spm2AnalyzeHeader.sizeof_hdr]), affine


def _voxels(header: Any, path: Path) -> np.ndarray:
    with _stream(path) as stream:
        proxy = nib.arrayproxy.ArrayProxy(stream, header, mmap=False)
        voxels = np.asarray(proxy, np.float32).reshape(proxy.shape[:3], order="F")
        # gzip checks its checksum only at the end, and nibabel stops just short of that.
        stream.read(2**20)
    return voxels


def _geometry(header: Any, affine: np.ndarray) -> tuple[np.ndarray, str]:
    """The affine in millimetres, and any reason to doubt its left and right."""
    affine = np.array(affine, float)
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
