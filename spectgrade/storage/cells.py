"""A table as rows of text, before anyone has looked for its headings."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spectgrade.errors import SpectgradeError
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
    problem: str = ""
    """Why it cannot be trusted, should it prove to be the table that is wanted."""
    continued: frozenset[int] = frozenset()
    """The numbers of the rows that share a merged cell with the row above."""
    uncalculated: dict[int, dict[int, str]] = field(default_factory=dict)
    """The addresses of formulas with no stored value, by row number and position in the row."""

    def __str__(self) -> str:
        return self.name


def uncalculated_error(table: object, address: str) -> SpectgradeError:
    return SpectgradeError(
        f"{table}: the cell {address} has a formula with no stored value. Open the workbook in "
        "Excel or LibreOffice, recalculate all of it and save it; or write values, not formulas."
    )


def clean_cell(text: str) -> str:
    return remove_guard(text.strip().strip("\0\u200b\ufeff"))
