"""Sorting DICOM files into series, from their headers alone."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectgrade.flags import Code, Flag
from spectgrade.readers.dicom_header import IDENTITY_TAGS, is_pet_object, read_identity, read_keys
from spectgrade.readers.raw_scan import HeaderKeys, Identity

if TYPE_CHECKING:
    from pydicom import Dataset

_TAGS = [
    *IDENTITY_TAGS,
    *("SeriesNumber", "Modality", "ImageType", "NumberOfFrames", "Rows", "SamplesPerPixel"),
    "SOPClassUID",
]
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_DICOMDIR = "1.2.840.10008.1.3.10"
_IMAGE_TYPE_TERM = re.compile(r"(?:RECON )?(?:GATED )?TOMO\b|WHOLE BODY|\w+")
_PROJECTIONS = {"TOMO", "GATED TOMO"}
_PLANAR = {"STATIC", "DYNAMIC", "GATED", "WHOLE BODY"}


@dataclass(frozen=True)
class DicomFile:
    path: Path
    series: tuple[str, ...]
    """The same for all the files of one volume."""
    number: str
    problem: Flag | None
    """Why it is not a SPECT volume, if it is not."""
    nuclear: bool
    """If so it gets a row, even as a refusal. Other series are merely skipped."""
    identity: Identity = field(default_factory=Identity)
    keys: HeaderKeys = field(default_factory=HeaderKeys)


def looks_like_dicom(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(132)
    # Old files have no preamble, and begin at once with a tag of group 2 or 8.
    little_endian = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0"
    big_endian = start[:3] == b"\0\x08\0" and start[4:6].isupper()
    return start[128:] == b"DICM" or little_endian or big_endian


def open_dicom(path: Path, **options: Any) -> "Dataset":
    import pydicom  # Slow to import, and NIfTI batches never need it.

    return pydicom.dcmread(path, force=True, **options)


def survey_dicom(path: Path) -> DicomFile:
    try:
        header = open_dicom(path, stop_before_pixels=True, specific_tags=_TAGS)
        kind = image_type(header)
        nuclear = header.get("Modality") in ("NM", "PT") and not _is_screenshot(header)
        whole = nuclear and int(header.get("NumberOfFrames") or 1) > 1
        series = str(header.get("SeriesInstanceUID") or path.parent)
        return DicomFile(
            path,
            (series, str(header.get("Modality")), *kind, str(path) if whole else ""),
            str(header.get("SeriesNumber") or ""),
            why_not_spect(header),
            nuclear,
            read_identity(header),
            read_keys(header, None if whole else [str(header.get("Modality")), *kind]),
        )
    except MemoryError:
        problem = Code.NO_MEMORY_FOR_HEADER()
    except Exception:  # A bad header can make pydicom raise almost anything.
        problem = Code.DAMAGED_HEADER()
    return DicomFile(path, (str(path),), "", problem, nuclear=True)


def image_type(header: "Dataset") -> list[str]:
    """Split ImageType into its terms, also where they were written as one string."""
    values = header.get("ImageType") or ""
    if isinstance(values, bytes):
        values = values.decode("latin-1")
    text = values if isinstance(values, str) else " ".join(map(str, values))
    return _IMAGE_TYPE_TERM.findall(re.sub(r"[\W_]+", " ", text.upper()))


def _is_screenshot(header: "Dataset") -> bool:
    captured = str(header.get("SOPClassUID")).startswith(_SECONDARY_CAPTURE)
    return (header.get("SamplesPerPixel") or 1) > 1 or (
        captured and "RECON TOMO" not in image_type(header)
    )


def why_not_spect(header: "Dataset") -> Flag | None:
    """Say what a DICOM object is, unless it is a SPECT volume."""
    kind, meta = image_type(header), getattr(header, "file_meta", {})
    modality = header.get("Modality")
    if meta.get("MediaStorageSOPClassUID") == _DICOMDIR:
        found = "a DICOMDIR index"
    elif not modality or (modality in ("NM", "PT") and "Rows" not in header):
        return Code.NO_IMAGE()
    elif _is_screenshot(header):
        found = "a screenshot"
    elif modality not in ("NM", "PT"):
        found = f"{modality} data"
    elif "RECON TOMO" in kind and "TRANSMISSION" not in kind:
        return None
    elif _PROJECTIONS.intersection(kind):
        found = "raw projections"
    elif is_pet_object(header) and "TRANSMISSION" not in kind:
        return None  # PET objects have no term for a reconstruction.
    elif _PLANAR.intersection(kind):
        found = "a planar image"
    else:
        found = f"an image of the type '{'/'.join(kind)}'"
    return Code.NOT_SPECT(found=found)
