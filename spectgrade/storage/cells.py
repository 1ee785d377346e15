"""A table as rows of text, before anyone has looked for its headings."""

from dataclasses import dataclass
from typing import NamedTuple

from spectgrade.storage.csv_output import remove_guard


class Row(NamedTuple):
    number: int
    """Counted from 1, as a spreadsheet shows it."""
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    name: str
    """For messages."""
    rows: list[Row]
    """Without the blank ones."""

    def __str__(self) -> str:
        return self.name


def clean_cell(text: str) -> str:
    return remove_guard(text.strip().strip("\0\u200b\ufeff"))
