"""The visible sheets of an .xlsx workbook, without their empty space."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from spectgrade.errors import SpectgradeError
from spectgrade.tables.sheet import Row, Sheet, clean_cell

_Place = tuple[int, int]
"""A row and a column, both counted from 1."""


def read_workbook(content: bytes, path: Path) -> list[Sheet]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            values = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
            formulas = openpyxl.load_workbook(io.BytesIO(content))
        never_calculated = _asks_for_calculation(content)
    except MemoryError as error:
        raise SpectgradeError(f"{path} does not fit in memory. Save it as .csv.") from error
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise SpectgradeError(
            f"{path} is damaged or is not an .xlsx workbook. Save it again as .xlsx or .csv."
        ) from error
    return [
        _sheet(str(path), sheet, _without_value(sheet, with_formulas, never_calculated))
        for sheet, with_formulas in zip(values.worksheets, formulas.worksheets, strict=True)
        if sheet.sheet_state == "visible"
    ]


def _asks_for_calculation(content: bytes) -> bool:
    """Whether the workbook has the flag that libraries set. openpyxl reports it wrongly."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")]
    return any(re.search(rb'fullCalcOnLoad="(1|true)"', part) for part in parts)


def _without_value(sheet: Any, with_formulas: Any, never_calculated: bool) -> set[_Place]:
    results = {
        place: sheet._cells[place]
        for place, cell in with_formulas._cells.items()
        if cell.data_type == "f"
    }
    # XlsxWriter stores 0 as the result of every formula.
    if never_calculated and all(cell.value == 0 for cell in results.values()):
        return set(results)
    # A formula that gave empty text has no value either, but has the type of text.
    return {at for at, cell in results.items() if cell.value is None and cell.data_type == "n"}


def _sheet(name: str, sheet: Any, uncalculated: set[_Place]) -> Sheet:
    filled: dict[int, dict[int, str]] = defaultdict(dict)
    # openpyxl's public ways make every cell up to the last, which may be a million rows down.
    for (row, column), cell in sheet._cells.items():
        has_value = cell.value is not None and (row, column) not in uncalculated
        if has_value and (text := clean_cell(str(cell.value))):
            filled[row][column] = text
    continued = _fill_merged_cells(sheet, filled)
    used = {column for cells in filled.values() for column in cells}
    columns = sorted(used | {column for _, column in uncalculated})
    rows = [
        Row(number, [cells.get(column, "") for column in columns])
        for number, cells in sorted(filled.items())
    ]
    addresses: dict[int, dict[int, str]] = defaultdict(dict)
    for row, column in sorted(uncalculated):
        addresses[row][columns.index(column)] = f"{get_column_letter(column)}{row}"
    return Sheet(name, rows, continued=continued, uncalculated=dict(addresses))


def _fill_merged_cells(sheet: Any, filled: dict[int, dict[int, str]]) -> frozenset[int]:
    """Copy merged cells down their first column. A note across columns is not a grade in each."""
    continued = set()
    for merged in sheet.merged_cells.ranges:
        if text := filled.get(merged.min_row, {}).get(merged.min_col):
            for row in filled.keys() & range(merged.min_row + 1, merged.max_row + 1):
                filled[row][merged.min_col] = text
                continued.add(row)
    return frozenset(continued)
