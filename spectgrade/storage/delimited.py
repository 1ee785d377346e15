"""The rows of delimited text, none of which may vanish into a quote that was left open."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from spectgrade.storage.cells import Row, Sheet, clean_cell


def read_delimited(name: str, text: str, delimiter: str) -> Sheet:
    # Only a quote that is never closed reaches the blank line at the end.
    lines = [*io.StringIO(text, newline=None), "\n"]
    rows: list[Row] = []
    problem, start, number = "", 0, 0
    while start < len(lines):
        number += 1
        cells, end = _next_row(lines, start, delimiter)
        if end > start + 1:
            alone = next(_reader([lines[start]], delimiter))
            width = len(rows[-1].cells) if rows else len(alone)
            taken = lines[start:end]
            if end == len(lines) or _runs_into_rows(taken, len(alone), delimiter):
                cells = alone[:-1] + alone[-1].split(delimiter, max(width - len(alone), 0))
                end = start + 1
            elif not problem and _holds_whole_rows(taken, width, delimiter):
                problem = (
                    f"{name}, row {number}: a quote opens there, and takes in lines that look "
                    "like rows. Close the quote in that row, or put the cell's text on one line."
                )
        if any(cells := list(map(clean_cell, cells))):
            rows.append(Row(number, cells))
        start = end
    return Sheet(name, rows, problem=problem)


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _next_row(lines: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """Its cells, and the index of the line after it."""
    reader = _reader((lines[at] for at in range(start, len(lines))), delimiter)
    try:
        return next(reader), start + reader.line_num
    except csv.Error:
        if reader.line_num == 1:
            raise
        return [], len(lines)  # The cell outgrew the csv module's limit before its quote closed.


def _runs_into_rows(lines: list[str], least_cells: int, delimiter: str) -> bool:
    """Whether what closes the quote is only some other quote, in the middle of a later row."""
    try:
        unpadded = (re.sub(r'" +', '"', line) for line in lines)
        next(_reader(unpadded, delimiter, strict=True))
    except csv.Error:
        return any(line.count(delimiter) >= max(least_cells - 1, 1) for line in lines[1:])
    return False


def _holds_whole_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Two ditto marks make a valid cell of the rows between them. Prose has spaces after commas."""
    separator = re.compile(re.escape(delimiter) + "(?! )")
    counts = {len(separator.findall(line)) for line in lines if line.strip()}
    return width > 1 and counts == {width - 1}
