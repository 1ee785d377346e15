"""What can go wrong, in words a user can act on."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class SpectgradeError(Exception):
    """The call or its input is unusable. The message says what to do."""


class ScanError(SpectgradeError):
    """One scan cannot be used. A batch records the reason and goes on."""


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
