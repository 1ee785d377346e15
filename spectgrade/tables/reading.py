"""The cells of a table file, however a spreadsheet or a person saved it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from spectgrade.errors import SpectgradeError
from spectgrade.tables.sheet import Row, Sheet, clean_cell
from spectgrade.tables.workbooks import read_workbook

_MAX_BYTES = 64 * 2**20
_DELIMITERS = ",;\t|"
_ZIP_MAGIC = b"PK\x03\x04"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
# Of the encodings that fit, the lowest here wins: a table has too little prose to go by language.
_ENCODINGS = {
    **{"ascii": 0, "utf_8": 0, "utf_16": 0, "utf_32": 0},
    **{"cp1252": 1, "latin_1": 2, "utf_16_le": 3, "utf_16_be": 3},
}


def read_sheets(path: Path) -> Iterator[Sheet]:
    """Read a file as rows in each possible way: per worksheet, or per delimiter."""
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SpectgradeError(f"Cannot read the table {path}: {error.strerror}.") from error
    if len(content) > _MAX_BYTES:
        raise SpectgradeError(f"{path} is over {_MAX_BYTES >> 20} MiB, too large for a table.")
    if content.startswith((_ZIP_MAGIC, _OLD_EXCEL_MAGIC)):
        yield from read_workbook(content, path)
    else:
        text = _decode(content, path)
        present = [delimiter for delimiter in _DELIMITERS if delimiter in text] or [","]
        yield from (_delimited(text, delimiter, path) for delimiter in present)


def _decode(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes  # Grading needs no table, and should not wait.

    fitting = from_bytes(content, cp_isolation=list(_ENCODINGS), threshold=1.0)
    if not fitting:
        raise SpectgradeError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it so.")
    return str(min(fitting, key=lambda match: _ENCODINGS[match.encoding])).rstrip("\x1a\0")


@lru_cache(2)  # `evaluate` looks for several kinds of column in one table.
def _delimited(text: str, delimiter: str, path: Path) -> Sheet:
    try:
        return read_delimited(str(path), text, delimiter)
    except csv.Error as error:
        raise SpectgradeError(f"{path} is not a CSV table: {error}.") from error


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
    """Read the cells of the row at `start`, and the index of the line after it."""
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
    """Whether a quoted cell is really rows, as between two ditto marks, and not prose."""
    separator = re.compile(re.escape(delimiter) + "(?! )")
    counts = {len(separator.findall(line)) for line in lines if line.strip()}
    return width > 1 and counts == {width - 1}
