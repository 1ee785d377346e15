"""Finding the named columns in a table."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spectgrade.errors import SpectgradeError, first_few
from spectgrade.storage.sheets import Rows, readings

log = logging.getLogger(__name__)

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


def read_table(path: Path, required: Columns, optional: Columns) -> list[Record]:
    """The rows under the first row that has a heading for every required field."""
    widest: list[str] = []
    found: list[tuple[Rows, int]] = []
    for rows in readings(path):
        for index, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
            if all(_positions(row, headings) for headings in required.values()):
                found.append((rows, index))
                break
        widest = max(widest, next(filter(any, rows), []), key=len)
    if not found:
        wanted = " and ".join(
            f"a {field} column ({', '.join(headings[:4])}, ...)"
            for field, headings in required.items()
        )
        raise SpectgradeError(
            f"{path} needs {wanted}; found the headings: "
            f"{first_few([repr(cell[:40]) for cell in widest], 8) or 'none'}. "
            "Add or rename the headings."
        )
    if len(found) > 1:
        raise SpectgradeError(
            f"{path} holds {len(found)} tables with such columns. Keep one, on a single sheet."
        )
    rows, index = found[0]
    return _records(path, rows, index, _field_positions(path, rows, index, required, optional))


def _key(heading: str) -> str:
    """`Age (years)` and `age` are one heading, as are `Scan ID` and `scan_id`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.casefold())


def _positions(header: list[str], headings: Sequence[str]) -> list[int]:
    keys = [_key(cell) for cell in header]
    return [at for heading in headings for at, key in enumerate(keys) if key == _key(heading)]


def _field_positions(
    path: Path, rows: Rows, index: int, required: Columns, optional: Columns
) -> dict[str, int]:
    header = rows[index]
    positions = {_key(heading): at for at, heading in enumerate(header)}
    for field, headings in {**required, **optional}.items():
        if not (candidates := _positions(header, headings)):
            continue
        chosen, *others = candidates
        positions[field] = chosen
        for other in others:
            if all(row[chosen : chosen + 1] == row[other : other + 1] for row in rows[index + 1 :]):
                continue
            if _key(header[other]) == _key(header[chosen]):
                raise SpectgradeError(
                    f"{path} has two columns for the {field} that differ, '{header[chosen]}' "
                    f"and '{header[other]}'. Remove or rename one."
                )
            if field == "grade":
                log.warning(
                    "%s: grades are read from '%s', not '%s'.", path, header[chosen], header[other]
                )
    return positions


def _is_filler(row: list[str], header: list[str]) -> bool:
    """A blank row, a repeated header, a comment, a code fence or a spreadsheet's total."""
    if not any(row) or row == header or _key(row[0]) in ("total", "grandtotal"):
        return True
    return row[0].startswith(("#", "```")) and not any(row[1:])


def _records(path: Path, rows: Rows, index: int, positions: dict[str, int]) -> list[Record]:
    header = rows[index]
    records = []
    for number, row in enumerate(rows[index + 1 :], start=index + 2):
        if _is_filler(row, header):
            continue
        if any(row[len(header) :]):
            raise SpectgradeError(
                f"{path}, row {number}: expected {len(header)} cells, found {len(row)}. "
                "Put quotes around a cell that contains the separator."
            )
        cells = {field: row[at] if at < len(row) else "" for field, at in positions.items()}
        records.append(Record(number, cells))
    return records
