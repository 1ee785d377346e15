"""The visible sheets of an .xlsx workbook, without their empty space."""

import io
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import openpyxl

from spectgrade.errors import SpectgradeError
from spectgrade.storage.cells import Row, Sheet, clean_cell


def read_workbook(content: bytes, path: Path) -> list[Sheet]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise SpectgradeError(
            f"{path} is damaged or is not an .xlsx workbook. Save it again as .xlsx or .csv."
        ) from error
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [Sheet(str(path), _rows(sheet)) for sheet in visible]


def _rows(sheet: Any) -> list[Row]:
    filled: dict[int, dict[int, str]] = defaultdict(dict)
    # openpyxl's public ways make every cell up to the last, which may be a million rows down.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None and (text := clean_cell(str(cell.value))):
            filled[row][column] = text
    columns = sorted({column for cells in filled.values() for column in cells})
    return [
        Row(number, [cells.get(column, "") for column in columns])
        for number, cells in sorted(filled.items())
    ]
