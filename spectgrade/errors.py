"""What can go wrong, in words a user can act on."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class SpectgradeError(Exception):
    """The call or its input is unusable. The message says what to do.

    >>> try:
    ...     spectgrade.load_scan("absent.nii")
    ... except spectgrade.SpectgradeError as error:
    ...     print(error)
    absent.nii does not exist. Give a scan or a folder of scans.
    """


class ScanError(SpectgradeError):
    """One scan cannot be used. A batch records the reason and goes on."""


class DeviceError(SpectgradeError):
    """The GPU has failed. That is no fault of the scan at hand, and stops a batch."""


def silence_libraries() -> None:
    """Only for a process of spectgrade's own: a caller's filters are theirs to set."""
    # Both report every small breach of their standard with no file name, which is only noise.
    warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    # joblib counts the jobs that an interruption left undone.
    warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")
    # And it remarks on a worker that left for lack of work, during the last long fold.
    warnings.filterwarnings("ignore", "A worker stopped while", module="joblib")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = list(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def first_few(items: Sequence[str], limit: int = 5, separator: str = ", ") -> str:
    """A list short enough for a message."""
    rest = f"{separator}and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + rest
