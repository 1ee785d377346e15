"""Opening a NIfTI or Analyze header, with the lapses mended that the reference library forgives."""

import io
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np
from isal import igzip

from spectgrade.errors import ScanError

_LONGEST_HEADER = 544
_MAX_MAT_BYTES = 2**24
# The squared length of a unit quaternion that was rounded to two decimals.
_ROUNDED_UNIT = 1.02


def open_stream(path: Path) -> IO[bytes]:
    """ISA-L is twice as fast as nibabel's zlib, and lets other threads run."""
    return igzip.open(path) if is_gzipped(path) else path.open("rb")


def is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


def open_header(files: tuple[Path, ...]) -> Any:
    """A nibabel image that knows the geometry and layout, but is attached to no voxels."""
    with open_stream(files[0]) as stream:
        start = stream.read(_LONGEST_HEADER)
    single = len(files) == 1
    kinds: Any = (nib.Nifti1Image, nib.Nifti2Image)
    if not single:
        kinds = (nib.Nifti1Pair, nib.Nifti2Pair, nib.Spm2AnalyzeImage, nib.Spm99AnalyzeImage)
    kind = next((one for one in kinds if one.header_class.may_contain_header(start)), None)
    if kind is None:
        raise ValueError("There is no NIfTI or Analyze header.")
    size = kind.header_class.sizeof_hdr
    header = kind.header_class(start[:size], check=False)
    if single and header["vox_offset"] < header.single_vox_offset:
        if any(start[size : size + 1]):
            raise ScanError(
                "The header has extensions but does not say where the voxels begin (vox_offset). "
                "Convert the scan again."
            )
        header["vox_offset"] = header.single_vox_offset  # As nifti1.h prescribes.
    if isinstance(header, nib.Nifti1Header):
        return _image(kind, with_unit_quaternion(header))
    plain = _image(kind, header)
    return _with_spm_geometry(plain, header, files[2]) if len(files) > 2 else plain


def with_unit_quaternion(header: Any) -> Any:
    """Rounding can make it longer than 1, which nibabel rejects."""
    fields = ("quatern_b", "quatern_c", "quatern_d")
    squared_length = sum(float(header[field]) ** 2 for field in fields)
    if not header["qform_code"] or squared_length <= 1 + abs(header.quaternion_threshold):
        return header
    if not squared_length <= _ROUNDED_UNIT:
        raise ScanError("The header's orientation (qform) is invalid. Convert the scan again.")
    mended = header.copy()
    for field in fields:
        mended[field] = float(header[field]) / np.sqrt(squared_length)
    return mended


def _image(kind: Any, header: Any, mat: bytes = b"") -> Any:
    contents = {"header": header.binaryblock, "image": header.binaryblock, "mat": mat}
    streams = {part: io.BytesIO(content) for part, content in contents.items()}
    return kind.from_file_map(kind.make_file_map(streams), mmap=False)


def _with_spm_geometry(plain: Any, header: Any, mat: Path) -> Any:
    try:
        with open_stream(mat) as stream:
            content = stream.read(_MAX_MAT_BYTES)
        # FLIRT's .mat is text, and holds a registration to some other image.
        return _image(type(plain), header, content) if b"\0" in content else plain
    except MemoryError:
        raise
    except Exception as error:  # A bad file can make SciPy raise almost anything.
        raise ScanError(
            f"No SPM geometry can be read from {mat.name}, which lies beside the scan. "
            "Restore it, or rename it if it is not SPM's."
        ) from error
