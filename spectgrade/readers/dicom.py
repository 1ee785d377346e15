"""A SPECT reconstruction in DICOM, as a scan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.readers.dicom_examination import check_body_part, tracer_cautions
from spectgrade.readers.dicom_geometry import stack_frames, stack_slices
from spectgrade.readers.dicom_identity import read_header
from spectgrade.readers.dicom_pixels import compression_cautions, real_values, stored_frames
from spectgrade.readers.dicom_series import open_dicom, why_not_spect
from spectgrade.readers.limits import check_affine, check_file, check_shape
from spectgrade.readers.record import RawScan

if TYPE_CHECKING:
    from pydicom import Dataset

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_FRAME_MACROS = (
    *("PixelMeasuresSequence", "PlanePositionSequence", "PlaneOrientationSequence"),
    "PixelValueTransformationSequence",
)


def read_dicom(files: tuple[Path, ...]) -> RawScan:
    """`files` is one multi-frame file, or one file per slice in any order."""
    for path in files:
        check_file(path)
    with _damage_explained():
        return _scan([open_dicom(path, defer_size="1 MB") for path in files])


def read_datasets(parts: Sequence["Dataset"]) -> RawScan:
    """The same for data sets in memory, which nobody has sorted into series yet."""
    with _damage_explained():
        if problem := why_not_spect(parts[0]):
            raise ScanError(problem)
        if len({part.get("SeriesInstanceUID") for part in parts}) > 1:
            raise ScanError("The data sets are of several series. Give one series at a time.")
        if not all("PixelData" in part for part in parts):
            raise ScanError("The data set has no pixels. Read it without stop_before_pixels.")
        return _scan(parts)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (ScanError, MemoryError):
        raise
    except Exception as error:  # A bad file can make pydicom raise almost anything.
        raise ScanError("The DICOM file is damaged or cut short. Export it again.") from error


def _scan(parts: Sequence["Dataset"]) -> RawScan:
    first = parts[0]
    check_body_part(first)
    cautions = tracer_cautions(first) + compression_cautions(first)
    counts = [int(part.get("NumberOfFrames") or 1) for part in parts]
    if len(parts) > 1 and max(counts) > 1:
        raise ScanError("The data sets hold several volumes. Give one at a time.")
    for columns, rows in {(int(part.Columns), int(part.Rows)) for part in parts}:
        check_shape((columns, rows, sum(counts)))
    slices, affine = _stacked(parts)
    check_affine(affine)
    return RawScan(Volume(slices.T, LPS_TO_RAS @ affine), read_header(first), cautions)


def _stacked(parts: Sequence["Dataset"]) -> tuple[np.ndarray, np.ndarray]:
    first, stored = parts[0], stored_frames(parts)
    headers = parts if len(parts) > 1 else _frame_headers(first)
    if not headers:
        return stack_frames(first, list(real_values(np.stack(stored), first)))
    frames = [real_values(frame, header) for frame, header in zip(stored, headers, strict=True)]
    return stack_slices(headers, frames)


def _frame_headers(dataset: "Dataset") -> list["Dataset"]:
    """An Enhanced PET object describes its frames one by one, as if they were files."""
    from pydicom import Dataset

    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    headers = []
    for own in dataset.get("PerFrameFunctionalGroupsSequence") or ():
        header = Dataset()
        header.update(dataset.group_dataset(0x0028))  # Padding, and any common scaling.
        for groups in (*shared, own):
            for macro in _FRAME_MACROS:
                for values in groups.get(macro) or ():
                    header.update(values)
        headers.append(header)
    return headers if all("ImagePositionPatient" in header for header in headers) else []
