"""A DICOM NM reconstruction as a volume (PS3.3 C.8.4). Geometry is read, never guessed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.readers.dicom_identity import read_header
from spectgrade.readers.dicom_series import open_dicom, why_not_spect
from spectgrade.readers.limits import check_affine, check_file, check_shape
from spectgrade.readers.record import RawScan

if TYPE_CHECKING:
    from pydicom import Dataset

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_I123_KEV = 159
_MAX_SLICE_JITTER = 0.1
_OTHER_ORGANS = {"HEART", "CHEST", "LUNG", "LIVER", "KIDNEY", "ABDOMEN", "PELVIS", "THYROID"}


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
        raise ScanError(
            "The DICOM file is damaged, cut short, or compressed in a way that cannot be decoded. "
            "Export it again, uncompressed."
        ) from error


def _scan(parts: Sequence["Dataset"]) -> RawScan:
    first = parts[0]
    if (organ := str(first.get("BodyPartExamined")).upper()) in _OTHER_ORGANS:
        raise ScanError(f"The header says that this is a scan of the {organ.lower()}.")
    frames = sum(int(part.get("NumberOfFrames") or 1) for part in parts)
    check_shape((int(first.Columns), int(first.Rows), frames))
    slices, affine = _from_frames(first) if len(parts) == 1 else _from_slices(parts)
    check_affine(affine)
    volume = Volume(slices.T, LPS_TO_RAS @ affine)
    return RawScan(volume, read_header(first), _isotope_cautions(first))


def _from_frames(dataset: "Dataset") -> tuple[np.ndarray, np.ndarray]:
    affine = _plane(dataset)
    affine[:3, 2] *= _required(dataset, "SpacingBetweenSlices", 1)
    # The position only moves the origin, which alignment finds for itself.
    if (position := _numbers(dataset, "ImagePositionPatient", 3)) is not None:
        affine[:3, 3] = position
    frames = _values(dataset)
    order = np.ravel(dataset.get("SliceVector") or range(1, len(frames) + 1))
    if len(order) != len(frames) or (np.diff(np.sort(order)) != 1).any():
        raise ScanError("The SliceVector does not list each slice once. Export one whole volume.")
    return frames[order.argsort()], affine


def _from_slices(parts: Sequence["Dataset"]) -> tuple[np.ndarray, np.ndarray]:
    affine = _plane(parts[0])
    size = (parts[0].Rows, parts[0].Columns)
    for part in parts:
        if (part.Rows, part.Columns) != size or not np.allclose(_plane(part), affine, atol=0.01):
            raise ScanError("The slices differ in size or direction. Export one transaxial series.")
    positions = np.array([_required(part, "ImagePositionPatient", 3) for part in parts])
    order = (positions @ affine[:3, 2]).argsort()
    steps = np.diff(positions[order], axis=0)
    step = steps.mean(axis=0)
    if not np.linalg.norm(steps - step, axis=1).max() < _MAX_SLICE_JITTER * np.linalg.norm(step):
        raise ScanError("Slices are missing, repeated or unevenly spaced. Export the whole series.")
    affine[:3, 2], affine[:3, 3] = step, positions[order[0]]
    return np.stack([_values(parts[index]).reshape(size) for index in order]), affine


def _plane(dataset: "Dataset") -> np.ndarray:
    """An affine with the steps along a row and down a column, and their unit normal."""
    along, down = directions = _required(dataset, "ImageOrientationPatient", 6).reshape(2, 3)
    between_rows, between_columns = spacing = _required(dataset, "PixelSpacing", 2)
    if not np.allclose(directions @ directions.T, np.eye(2), atol=0.02) or spacing.min() <= 0:
        raise ScanError("The header's orientation or pixel spacing is invalid. Export it again.")
    affine = np.eye(4)
    affine[:3, :3] = np.c_[along * between_columns, down * between_rows, np.cross(along, down)]
    return affine


def _numbers(dataset: "Dataset", keyword: str, count: int) -> np.ndarray | None:
    detector = (dataset.get("DetectorInformationSequence") or ())[:1]
    # A slice's own values win over the detector's, which may be the whole volume's.
    single = int(dataset.get("NumberOfFrames") or 1) == 1
    for holder in (dataset, *detector) if single else (*detector, dataset):
        value = holder.get(keyword)
        if value not in (None, "") and np.size(value) == count and np.any(np.asarray(value) != ""):
            return np.ravel(value).astype(float)
    return None


def _required(dataset: "Dataset", keyword: str, count: int) -> np.ndarray:
    if (numbers := _numbers(dataset, keyword, count)) is None:
        raise ScanError(
            f"The header lacks {keyword}, so the scan's geometry and sides are unknown. "
            "Export it again from the workstation, with its geometry."
        )
    return numbers


def _values(dataset: "Dataset") -> np.ndarray:
    from pydicom.pixels import pixel_array

    slope: Any = dataset.get("RescaleSlope")
    intercept: Any = dataset.get("RescaleIntercept")
    # A mapping applies to the stored values, so it replaces the rescaling, never follows it.
    for mapping in (dataset.get("RealWorldValueMappingSequence") or ())[:1]:
        if mapping.get("RealWorldValueSlope"):
            slope, intercept = mapping.RealWorldValueSlope, mapping.get("RealWorldValueIntercept")
    # Unlike the attribute of that name, the function leaves the caller's data set as it is.
    return pixel_array(dataset).astype(np.float32) * float(slope or 1) + float(intercept or 0)


def _isotope_cautions(dataset: "Dataset") -> tuple[str, ...]:
    windows = [
        (float(span.EnergyWindowLowerLimit), float(span.EnergyWindowUpperLimit))
        for window in dataset.get("EnergyWindowInformationSequence") or ()
        for span in window.get("EnergyWindowRangeSequence") or ()
        if span.get("EnergyWindowLowerLimit") and span.get("EnergyWindowUpperLimit")
    ]
    if not windows or any(low <= _I123_KEV <= high for low, high in windows):
        return ()
    low, high = windows[0]
    return (
        f"The energy window, {low:.0f}-{high:.0f} keV, misses I-123's {_I123_KEV} keV. "
        "Check that this is a DaTscan.",
    )
