"""NIfTI and Analyze files, and nibabel's images."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.readers.bare_arrays import is_bare_mni_array, placed_on_mni_grid
from spectgrade.readers.laterality import Convention, settle_sides
from spectgrade.readers.limits import check_affine, check_file, check_shape
from spectgrade.readers.nifti_header import (
    is_gzipped,
    open_header,
    open_stream,
    with_unit_quaternion,
)
from spectgrade.readers.record import Header, Origin, RawScan

# Written into the header, so that a made-up scan stays recognisable without its label table.
ORIGIN_MARKS: dict[Origin, bytes] = {
    "simulated": b"spectgrade simulated",
    "synthetic": b"spectgrade synthetic",
}
SIDES_UNKNOWN_MARK = b" sides unknown"
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_BEST_GZIP_RATIO = 1100
_DAMAGED = "The file is damaged, cut short, or not what its extension says. Export it again."


def read_nifti(files: tuple[Path, ...], convention: Convention | None = None) -> RawScan:
    """`files` is one .nii, or a header, its image and perhaps a .mat."""
    voxel_file = files[1] if len(files) > 1 else files[0]
    for path in files[:2]:
        check_file(path)
    try:
        with np.errstate(all="ignore"):
            image = open_header(files)
            return _scan(image, lambda: _stored_voxels(image.dataobj, voxel_file), convention)
    except (ScanError, MemoryError):
        raise
    except Exception as error:  # A bad header can make nibabel raise almost anything.
        raise ScanError(_DAMAGED) from error


def read_nibabel_image(image: Any, convention: Convention | None = None) -> RawScan:
    stored = image.dataobj
    if isinstance(image, nib.Nifti1Image | nib.Nifti2Image) and getattr(stored, "offset", 1) == 0:
        # Of a file whose vox_offset is 0, nibabel would take the header for voxels.
        offset = image.header.single_vox_offset
        layout = (stored.shape, stored.dtype, offset, stored.slope, stored.inter)
        stored = nib.arrayproxy.ArrayProxy(stored.file_like, layout)
    return _scan(image, lambda: np.asarray(stored, np.float32), convention)


def _scan(image: Any, voxels: Callable[[], np.ndarray], convention: Convention | None) -> RawScan:
    """The voxels are asked for last, once the header has passed its checks."""
    check_shape(image.shape)
    if image.dataobj.dtype.kind not in "iuf":
        raise ScanError("The voxels are colours or complex numbers. Export the counts.")
    affine = _affine_in_mm(image)
    check_affine(affine)
    volume = Volume(voxels().reshape(image.shape[:3], order="F"), affine)
    is_analyze = isinstance(image.header, nib.AnalyzeHeader)
    description = image.header["descrip"].item() if is_analyze else b""
    scan = RawScan(volume, Header(origin=marked_origin(description)))
    doubt = _doubt_about_sides(image)
    if is_bare_mni_array(volume, has_geometry=not doubt):
        return placed_on_mni_grid(scan, convention)
    return settle_sides(scan, doubt, convention) if doubt else scan


def marked_origin(description: bytes) -> Origin:
    marked = (origin for origin, mark in ORIGIN_MARKS.items() if description.startswith(mark))
    return next(marked, "acquired")


def _stored_voxels(stored: Any, path: Path) -> np.ndarray:
    most_bytes = path.stat().st_size * (_BEST_GZIP_RATIO if is_gzipped(path) else 1)
    if math.prod(stored.shape) * stored.dtype.itemsize > most_bytes:
        raise ScanError(_DAMAGED)
    layout = (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter)
    with open_stream(path) as stream:
        voxels = np.asarray(nib.arrayproxy.ArrayProxy(stream, layout, mmap=False), np.float32)
        # gzip checks its checksum only at the end, and nibabel stops just short of that.
        stream.read(2**20)
    return voxels


def _affine_in_mm(image: Any) -> np.ndarray:
    affine = np.array(image.header.get_best_affine() if image.affine is None else image.affine)
    affine = affine.astype(float)
    if isinstance(image.header, nib.Nifti1Header):
        affine[:3] *= _MM_PER_UNIT_CODE.get(int(image.header["xyzt_units"]) % 8, 1)
    return affine


def _doubt_about_sides(image: Any) -> str:
    header = image.header
    if not isinstance(header, nib.Nifti1Header):
        return "Analyze files do not record it" if isinstance(header, nib.AnalyzeHeader) else ""
    if SIDES_UNKNOWN_MARK in header["descrip"].item():
        return "the file that this was made from did not record it"
    if not (header["sform_code"] or header["qform_code"]):
        return "the header has neither a qform nor an sform"
    if header["sform_code"] and header["qform_code"]:
        sform, qform = header.get_sform()[:3, :3], with_unit_quaternion(header).get_qform()[:3, :3]
        if np.linalg.det(sform) * np.linalg.det(qform) < 0 or sform[0] @ qform[0] < 0:
            return "the header's qform and sform disagree"
    return ""
