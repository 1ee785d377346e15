"""What one file is, and which files beside it belong to the same scan."""

import hashlib
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from spectgrade.readers.dicom_series import DicomFile, looks_like_dicom, survey_dicom
from spectgrade.readers.interfile import INTERFILE, INTERFILE_SUFFIXES, is_interfile
from spectgrade.readers.limits import unreadable_error
from spectgrade.readers.record import Identity
from spectgrade.storage.files import fingerprint

_IMAGE = re.compile(r"(?is)(.*)\.(nii|hdr|img|h33|hv)(\.gz)?")
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")


@dataclass(frozen=True)
class ScanFile:
    name: str
    path: Path
    """What it is named after: its file, or the folder of its slices."""
    files: tuple[Path, ...]
    kind: Literal["nifti", "dicom"] = "nifti"
    problem: str = ""
    """Why it will be refused, if that is known without reading its voxels."""
    series: str = ""
    identity: Identity = field(default_factory=Identity)

    def absolute(self) -> "ScanFile":
        """For a worker, whose current folder may be another."""
        return replace(self, files=tuple(path.absolute() for path in self.files))

    def stamp(self) -> list[object]:
        """Changes when the files do, without reading them."""
        found = [path.stat() for path in self.files if os.path.exists(path)]  # noqa: PTH110
        return [self.name, *((status.st_size, status.st_mtime_ns) for status in found)]

    def digest(self) -> str:
        """Of the files' content, wherever they lie. Empty if they cannot be read."""
        parts = []
        try:
            for path in filter(Path.is_file, self.files):
                with path.open("rb") as stream:
                    parts.append(hashlib.file_digest(stream, "sha256").hexdigest())
        except OSError:
            return ""
        return fingerprint(sorted(parts))


def identify(path: Path, name: str) -> ScanFile | DicomFile | None:
    """None for a file that is no image. Either half of a pair gives the same scan."""
    parts = _IMAGE.fullmatch(path.name)
    stem, suffix = (parts[1], parts[2].lower()) if parts else ("", "")
    if suffix == "nii":
        return ScanFile(name, path, (path,))
    if parts and (scan := _header_and_image(path, name, stem)):
        return scan
    try:
        if not path.is_file():
            path.stat()  # A broken link is reported; a pipe or a device is never opened.
        elif looks_like_dicom(path):
            return survey_dicom(path)
    except OSError as error:
        return unreadable_scan(name, path, error)
    if suffix in ("hdr", "img"):
        problem = "Half of a .hdr and .img pair is missing. Put both in one folder."
    elif path.suffix.lower() in _DICOM_SUFFIXES:
        problem = "The file is empty, damaged or not DICOM. Export it again."
    else:
        return None
    return ScanFile(name, path, (path,), problem=problem)


def unreadable_scan(name: str, path: Path, error: OSError) -> ScanFile:
    return ScanFile(name, path, (path,), problem=str(unreadable_error(error)))


def _header_and_image(path: Path, name: str, stem: str) -> ScanFile | None:
    folder = name.removesuffix(path.name)
    headers = filter(None, (_sibling(path, stem, suffix) for suffix in INTERFILE_SUFFIXES))
    header, image, mat = (_sibling(path, stem, suffix) for suffix in ("hdr", "img", "mat"))
    if header and image and not is_interfile(header):
        files = (header, image, mat) if mat else (header, image)
        return ScanFile(folder + header.name, header, files)
    if interfile := next(filter(is_interfile, headers), None):
        return ScanFile(folder + interfile.name, interfile, (interfile,), problem=INTERFILE)
    return None


def _sibling(path: Path, stem: str, suffix: str) -> Path | None:
    candidates = (
        path.with_name(f"{stem}.{spelling}{compression}")
        for spelling in (suffix, suffix.upper(), suffix.title())
        for compression in ("", ".gz", ".GZ")
    )
    return next(filter(os.path.exists, candidates), None)
