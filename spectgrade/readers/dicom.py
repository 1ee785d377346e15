"""A SPECT reconstruction in DICOM, as a scan (PS3.3 C.8.4). Geometry is read, never guessed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.flags import Code, ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.readers.dicom_header import (
    check_body_part,
    read_header,
    read_number,
    read_numbers,
    tracer_flags,
)
from spectgrade.readers.dicom_pixels import compression_flags, real_values, stored_frames
from spectgrade.readers.dicom_series import is_untyped_volume, open_dicom, why_not_spect
from spectgrade.readers.limits import check_affine, check_file, check_shape
from spectgrade.readers.raw_scan import RawScan
from spectgrade.storage.files import fingerprint

if TYPE_CHECKING:
    from pydicom import Dataset

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_FRAME_MACROS = (
    *("PixelMeasuresSequence", "PlanePositionSequence", "PlaneOrientationSequence"),
    "PixelValueTransformationSequence",
)

_MAX_SLICE_JITTER = 0.1
_SAME_PLACE_MM = 0.01


def read_dicom(files: tuple[Path, ...]) -> RawScan:
    """Read one multi-frame file, or one file per slice in any order."""
    for path in files:
        check_file(path)
    with _damage_explained():
        return _scan([open_dicom(path, defer_size="1 MB") for path in files])


def read_datasets(parts: Sequence["Dataset"]) -> RawScan:
    """Read data sets in memory, which nobody has sorted into series yet."""
    with _damage_explained():
        if problem := why_not_spect(parts[0]):
            raise ScanError(problem)
        if len({part.get("SeriesInstanceUID") for part in parts}) > 1:
            raise ScanError(Code.SEVERAL_SERIES())
        if not all("PixelData" in part for part in parts):
            raise ScanError(Code.NO_PIXELS())
        return _scan(parts)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (ScanError, MemoryError):
        raise
    except Exception as error:  # A bad file can make pydicom raise almost anything.
        raise ScanError(Code.DAMAGED_DICOM()) from error


def _scan(parts: Sequence["Dataset"]) -> RawScan:
    first = parts[0]
    check_body_part(first)
    flags = tracer_flags(first) + compression_flags(first)
    flags += (Code.UNTYPED_VOLUME(),) if is_untyped_volume(first) else ()
    counts = [int(part.get("NumberOfFrames") or 1) for part in parts]
    if len(parts) > 1 and max(counts) > 1:
        raise ScanError(Code.SEVERAL_VOLUMES())
    for columns, rows in {(int(part.Columns), int(part.Rows)) for part in parts}:
        check_shape((columns, rows, sum(counts)))
    slices, affine = _stacked(parts)
    check_affine(affine)
    header = replace(
        read_header(first),
        image=fingerprint([fingerprint(slices.tobytes()), (affine.round(2) + 0).tolist()]),
        pixels=fingerprint(np.sort(slices, axis=None).tobytes()),
    )
    return RawScan(Volume(slices.T, LPS_TO_RAS @ affine), header, flags)


def _stacked(parts: Sequence["Dataset"]) -> tuple[np.ndarray, np.ndarray]:
    first, stored = parts[0], stored_frames(parts)
    headers = parts if len(parts) > 1 else _frame_headers(first)
    if not headers:
        return stack_frames(first, list(real_values(np.stack(stored), first)))
    frames = [real_values(frame, header) for frame, header in zip(stored, headers, strict=True)]
    if len(parts) > 1 or all("ImagePositionPatient" in header for header in headers):
        return stack_slices(headers, frames)
    return stack_frames(first, frames)


def _frame_headers(dataset: "Dataset") -> list["Dataset"]:
    """Make a header for each frame of an enhanced object, as if they were files."""
    from pydicom import Dataset

    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    headers = []
    for own in dataset.get("PerFrameFunctionalGroupsSequence") or ():
        header = Dataset()
        header.update(dataset.group_dataset(0x0028))  # Padding, and any common scaling.
        header.RealWorldValueMappingSequence = dataset.get("RealWorldValueMappingSequence")
        for groups in (*shared, own):
            scaling = (groups.get("PixelValueTransformationSequence") or [Dataset()])[0]
            mapping = groups.get("RealWorldValueMappingSequence")
            if mapping or read_number(scaling, "RescaleSlope") not in (0, 1):  # The nearest wins.
                header.RealWorldValueMappingSequence = mapping
            for macro in _FRAME_MACROS:
                for values in groups.get(macro) or ():
                    header.update(values)
        headers.append(header)
    return headers


def stack_frames(dataset: "Dataset", frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Order the slices and find their LPS affine, from a header that describes them all."""
    affine = _plane(dataset)
    affine[:3, 2] *= _required(dataset, "SpacingBetweenSlices", 1)
    # The position only moves the origin, which alignment finds for itself.
    if (position := _stated(dataset, "ImagePositionPatient", 3)) is not None:
        affine[:3, 3] = position
    numbers = np.ravel(dataset.get("SliceVector") or range(1, len(frames) + 1))
    order = _without_copies(numbers, frames) if len(numbers) == len(frames) else []
    if len(order) < 2 or (np.diff(numbers[order]) != 1).any():
        raise ScanError(Code.INVALID_SLICE_VECTOR())
    return np.stack([frames[index] for index in order]), affine


def stack_slices(
    headers: Sequence["Dataset"], frames: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Order the slices and find their LPS affine, from a header for each."""
    affine = _plane(headers[0])
    for header, frame in zip(headers, frames, strict=True):
        if frame.shape != frames[0].shape or not np.allclose(_plane(header), affine, atol=0.01):
            raise ScanError(Code.SLICES_DIFFER())
    positions = np.array([_required(header, "ImagePositionPatient", 3) for header in headers])
    heights = positions @ affine[:3, 2]
    order = _without_copies(heights, frames)
    if (np.diff(heights[order]) < _SAME_PLACE_MM).any():
        raise ScanError(Code.SLICES_REPEATED())
    if len(order) < 2:
        raise ScanError(Code.ONE_SLICE())
    steps = np.diff(positions[order], axis=0)
    step = steps.mean(axis=0)
    if not np.linalg.norm(steps - step, axis=1).max() < _MAX_SLICE_JITTER * np.linalg.norm(step):
        raise ScanError(Code.SLICES_MISSING())
    affine[:3, 2], affine[:3, 3] = step, positions[order[0]]
    return np.stack([frames[index] for index in order]), affine


def _without_copies(heights: np.ndarray, frames: list[np.ndarray]) -> list[int]:
    """Sort the frames' indices by height, less those that repeat a height and its pixels."""
    kept: list[int] = []
    for index in heights.argsort().tolist():
        same_place = kept and heights[index] - heights[kept[-1]] < _SAME_PLACE_MM
        if not (same_place and np.array_equal(frames[index], frames[kept[-1]])):
            kept.append(index)
    return kept


def _plane(dataset: "Dataset") -> np.ndarray:
    """Build an affine from the steps along a row and down a column, and their unit normal."""
    along, down = directions = _required(dataset, "ImageOrientationPatient", 6).reshape(2, 3)
    between_rows, between_columns = spacing = _required(dataset, "PixelSpacing", 2)
    if not np.allclose(directions @ directions.T, np.eye(2), atol=0.02) or spacing.min() <= 0:
        raise ScanError(Code.INVALID_PLANE())
    affine = np.eye(4)
    affine[:3, :3] = np.c_[along * between_columns, down * between_rows, np.cross(along, down)]
    return affine


def _stated(dataset: "Dataset", keyword: str, count: int) -> np.ndarray | None:
    detector = (dataset.get("DetectorInformationSequence") or ())[:1]
    # A slice's own values win over the detector's, which may be the whole volume's.
    single = int(dataset.get("NumberOfFrames") or 1) == 1
    for holder in (dataset, *detector) if single else (*detector, dataset):
        if len(numbers := read_numbers(holder, keyword)) == count:
            return numbers
    return None


def _required(dataset: "Dataset", keyword: str, count: int) -> np.ndarray:
    if (numbers := _stated(dataset, keyword, count)) is None:
        raise ScanError(Code.NO_GEOMETRY(keyword=keyword))
    return numbers
