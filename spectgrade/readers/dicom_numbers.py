"""Decimal strings in a DICOM header, which some workstations write with their locale's comma."""

from typing import TYPE_CHECKING

import numpy as np

from spectgrade.decimals import parse_number
from spectgrade.errors import ScanError

if TYPE_CHECKING:
    from pydicom import Dataset


def read_numbers(holder: "Dataset", keyword: str) -> np.ndarray:
    """Empty if the header does not state them."""
    value = holder.get(keyword)
    texts = [] if value is None else [str(one).strip() for one in np.ravel(value)]
    numbers = np.array([parse_number(text) for text in texts if text])
    if not np.isfinite(numbers).all():
        raise ScanError(f"The header's {keyword} is not a number. Export the scan again.")
    return numbers


def read_number(holder: "Dataset", keyword: str) -> float:
    """0 if the header does not state it."""
    numbers = read_numbers(holder, keyword)
    return float(numbers[0]) if len(numbers) else 0.0
