"""Stacking DICOM frames into a volume (PS3.3 C.8.4). Geometry is read, never guessed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.readers.dicom_numbers import read_numbers

if TYPE_CHECKING:
    from pydicom import Dataset

_MAX_SLICE_JITTER = 0.1
_SAME_PLACE_MM = 0.01


def stack_frames(dataset: "Dataset", frames: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The slices in order and their LPS affine, from a header that describes them all."""
    affine = _plane(dataset)
    affine[:3, 2] *= _required(dataset, "SpacingBetweenSlices", 1)
    # The position only moves the origin, which alignment finds for itself.
    if (position := _stated(dataset, "ImagePositionPatient", 3)) is not None:
        affine[:3, 3] = position
    numbers = np.ravel(dataset.get("SliceVector") or range(1, len(frames) + 1))
    order = _without_copies(numbers, frames) if len(numbers) == len(frames) else []
    if len(order) < 2 or (np.diff(numbers[order]) != 1).any():
        raise ScanError("The SliceVector does not list each slice once. Export one whole volume.")
    return np.stack([frames[index] for index in order]), affine


def stack_slices(
    headers: Sequence["Dataset"], frames: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The same, from a header for each slice."""
    affine = _plane(headers[0])
    for header, frame in zip(headers, frames, strict=True):
        if frame.shape != frames[0].shape or not np.allclose(_plane(header), affine, atol=0.01):
            raise ScanError("The slices differ in size or direction. Export one transaxial series.")
    positions = np.array([_required(header, "ImagePositionPatient", 3) for header in headers])
    heights = positions @ affine[:3, 2]
    order = _without_copies(heights, frames)
    if (np.diff(heights[order]) < _SAME_PLACE_MM).any():
        raise ScanError(
            "A slice position is repeated with different pixels, so the series holds more than "
            "one volume. Export one reconstruction, of one time frame."
        )
    if len(order) < 2:
        raise ScanError("The files are copies of one slice. Export the whole series.")
    steps = np.diff(positions[order], axis=0)
    step = steps.mean(axis=0)
    if not np.linalg.norm(steps - step, axis=1).max() < _MAX_SLICE_JITTER * np.linalg.norm(step):
        raise ScanError("Slices are missing or unevenly spaced. Export the whole series.")
    affine[:3, 2], affine[:3, 3] = step, positions[order[0]]
    return np.stack([frames[index] for index in order]), affine


def _without_copies(heights: np.ndarray, frames: list[np.ndarray]) -> list[int]:
    """The frames' indices by height, less those that repeat both a height and its pixels."""
    kept: list[int] = []
    for index in heights.argsort().tolist():
        same_place = kept and heights[index] - heights[kept[-1]] < _SAME_PLACE_MM
        if not (same_place and np.array_equal(frames[index], frames[kept[-1]])):
            kept.append(index)
    return kept


def _plane(dataset: "Dataset") -> np.ndarray:
    """An affine with the steps along a row and down a column, and their unit normal."""
    along, down = directions = _required(dataset, "ImageOrientationPatient", 6).reshape(2, 3)
    between_rows, between_columns = spacing = _required(dataset, "PixelSpacing", 2)
    if not np.allclose(directions @ directions.T, np.eye(2), atol=0.02) or spacing.min() <= 0:
        raise ScanError("The header's orientation or pixel spacing is invalid. Export it again.")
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
        raise ScanError(
            f"The header lacks {keyword}, so the scan's geometry and sides are unknown. "
            "Export it again from the workstation, with its geometry."
        )
    return numbers
