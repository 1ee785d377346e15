"""Finding the named columns in a table."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spectgrade.errors import SpectgradeError, first_few
from spectgrade.storage.cells import Row, Sheet
from spectgrade.storage.sheets import read_sheets

log = logging.getLogger(__name__)

Table = Path | Sheet
"""A file, or a table in memory."""

Columns = Mapping[str, Sequence[str]]
"""Each field with the headings that it may have, the preferred one first."""

_HEADER_SEARCH_ROWS = 50
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}


@dataclass(frozen=True)
class Record:
    row: int
    """Counted from 1, as a spreadsheet shows it."""
    cells: dict[str, str]
    """By field name; other columns by their heading in lower case, letters and digits only."""

    def get(self, field: str) -> str:
        """The cell, or "" if it is absent or marks a missing value."""
        cell = self.cells.get(field, "")
        return "" if cell.casefold() in _MISSING else cell


def read_table(table: Table, required: Columns, optional: Columns) -> list[Record]:
    """The rows under the first row that has a heading for every required field."""
    widest: list[str] = []
    found: list[list[Row]] = []
    for sheet in read_sheets(table) if isinstance(table, Path) else [table]:
        for index, row in enumerate(sheet.rows[:_HEADER_SEARCH_ROWS]):
            if all(_positions(row.cells, headings) for headings in required.values()):
                found.append(sheet.rows[index:])
                break
        if sheet.rows:
            widest = max(widest, sheet.rows[0].cells, key=len)
    if not found:
        wanted = " and ".join(
            f"a {field} column ({', '.join(headings[:4])}, ...)"
            for field, headings in required.items()
        )
        raise SpectgradeError(
            f"{table} needs {wanted}; found the headings: "
            f"{first_few([repr(cell[:40]) for cell in widest], 8) or 'none'}. "
            "Add or rename the headings."
        )
    if len(found) > 1:
        raise SpectgradeError(
            f"{table} holds {len(found)} tables with such columns. Keep one, on a single sheet."
        )
    (_, header), *rows = found[0]
    positions = _field_positions(table, header, rows, {**required, **optional})
    return [
        _record(table, header, row, positions) for row in rows if not _is_filler(row.cells, header)
    ]


def _key(heading: str) -> str:
    """`Age (years)` and `age` are one heading, as are `Scan ID` and `scan_id`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.casefold())


def _positions(header: list[str], headings: Sequence[str]) -> list[int]:
    keys = [_key(cell) for cell in header]
    return [at for heading in headings for at, key in enumerate(keys) if key == _key(heading)]


def _field_positions(
    table: Table, header: list[str], rows: list[Row], fields: Columns
) -> dict[str, int]:
    positions = {_key(heading): at for at, heading in enumerate(header)}
    for field, headings in fields.items():
        if not (candidates := _positions(header, headings)):
            continue
        chosen, *others = candidates
        positions[field] = chosen
        for other in others:
            if all(_cell(row, chosen) == _cell(row, other) for row in rows):
                continue
            if _key(header[other]) == _key(header[chosen]):
                raise SpectgradeError(
                    f"{table} has two columns for the {field} that differ, '{header[chosen]}' "
                    f"and '{header[other]}'. Remove or rename one."
                )
            if field == "grade":
                log.warning(
                    "%s: grades are read from '%s', not '%s'.", table, header[chosen], header[other]
                )
    return positions


def _is_filler(row: list[str], header: list[str]) -> bool:
    """A repeated header, a comment, a code fence or a spreadsheet's total."""
    if row == header or _key(row[0]) in ("total", "grandtotal"):
        return True
    return row[0].startswith(("#", "```")) and not any(row[1:])


def _cell(row: Row, position: int) -> str:
    return row.cells[position] if position < len(row.cells) else ""


def _record(table: Table, header: list[str], row: Row, positions: dict[str, int]) -> Record:
    if any(row.cells[len(header) :]):
        raise SpectgradeError(
            f"{table}, row {row.number}: expected {len(header)} cells, found {len(row.cells)}. "
            "Put quotes around a cell that contains the separator."
        )
    return Record(row.number, {field: _cell(row, at) for field, at in positions.items()})
