"""The cells of a table file, however a spreadsheet or a person saved it."""

import codecs
import csv
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

from spectgrade.errors import SpectgradeError
from spectgrade.storage.csv_output import unguarded

Rows = list[list[str]]

_MAX_BYTES = 64 * 2**20
_DELIMITERS = ",;\t|"
_ZIP_MAGIC = b"PK\x03\x04"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def readings(path: Path) -> Iterator[Rows]:
    """The ways to read a file as rows: one per worksheet, or one per possible delimiter."""
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SpectgradeError(f"Cannot read the table {path}: {error.strerror}.") from error
    if len(content) > _MAX_BYTES:
        raise SpectgradeError(f"{path} is over {_MAX_BYTES >> 20} MiB, too large for a table.")
    if content.startswith(_OLD_EXCEL_MAGIC):
        raise SpectgradeError(f"{path} is an old or encrypted workbook. Save it as .xlsx or .csv.")
    read = _worksheets if content.startswith(_ZIP_MAGIC) else _delimited
    for rows in read(content, path):
        yield [[unguarded(cell.strip().strip("\0\u200b\ufeff")) for cell in row] for row in rows]


def _worksheets(content: bytes, path: Path) -> list[Rows]:
    import openpyxl  # Slow to import, and most tables are text.

    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            sheets = openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets
        return [
            [["" if value is None else str(value) for value in row] for row in sheet.values]
            for sheet in sheets
            if sheet.sheet_state == "visible"
        ]
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise SpectgradeError(
            f"{path} is damaged or is not an .xlsx workbook. Save it again as .xlsx or .csv."
        ) from error


def _delimited(content: bytes, path: Path) -> Iterator[Rows]:
    text = _decode(content)
    for delimiter in _DELIMITERS:
        lines = io.StringIO(text, newline=None)
        try:
            yield list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise SpectgradeError(f"{path} is not a CSV table: {error}.") from error


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return content.decode("utf-32", "replace")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    if b"\0" in content[:2]:
        return content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    content = content.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a\0")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
