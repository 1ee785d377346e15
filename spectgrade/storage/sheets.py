"""The cells of a table file, however a spreadsheet or a person saved it."""

import csv
from collections.abc import Iterator
from pathlib import Path

from spectgrade.errors import SpectgradeError
from spectgrade.storage.cells import Sheet
from spectgrade.storage.delimited import read_delimited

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
    if content.startswith(_ZIP_MAGIC):
        from spectgrade.storage.workbooks import read_workbook  # openpyxl is slow to import.

        yield from read_workbook(content, path)
    else:
        text = _decode(content, path)
        yield from (_delimited(text, delimiter, path) for delimiter in _DELIMITERS)


def _decode(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes  # Grading needs no table, and should not wait.

    fitting = from_bytes(content, cp_isolation=list(_ENCODINGS), threshold=1.0)
    if not fitting:
        raise SpectgradeError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it so.")
    return str(min(fitting, key=lambda match: _ENCODINGS[match.encoding])).rstrip("\x1a\0")


def _delimited(text: str, delimiter: str, path: Path) -> Sheet:
    try:
        return read_delimited(str(path), text, delimiter)
    except csv.Error as error:
        raise SpectgradeError(f"{path} is not a CSV table: {error}.") from error
