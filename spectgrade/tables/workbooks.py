"""The visible sheets of a workbook, without their empty space."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from spectgrade.errors import SpectgradeError
from spectgrade.tables.sheet import Row, Sheet, cell_text

_Place = tuple[int, int]
"""A row and a column, both counted from 1."""


def read_workbook(content: bytes, path: Path) -> list[Sheet]:
    try:
        book, parts = CalamineWorkbook.from_filelike(io.BytesIO(content)), _Parts(content)
        return [
            _sheet(str(path), book.get_sheet_by_name(one.name), *parts.blanked_cells(one.name))
            for one in book.sheets_metadata
            if (one.typ, one.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        ]
    except MemoryError as error:
        raise SpectgradeError(f"{path} does not fit in memory. Save it as .csv.") from error
    except Exception as error:  # A damaged workbook raises whatever its zip or XML parser does.
        raise SpectgradeError(
            f"{path} is damaged, encrypted or no workbook ({error}). Save it as .xlsx or .csv."
        ) from error


class _Parts:
    """An .xlsx file's XML, for what calamine reads as a blank or a 0 without a word."""

    def __init__(self, content: bytes) -> None:
        self._sheets: dict[str, bytes] = {}
        self._never_calculated = False
        if not zipfile.is_zipfile(io.BytesIO(content)):
            return
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                return
            book = archive.read("xl/workbook.xml")
            self._never_calculated = bool(re.search(rb'fullCalcOnLoad="(1|true)"', book))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {one.get("Id"): posixpath.join("/xl", one.attrib["Target"]) for one in links}
            for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet"):
                link = next(value for key, value in sheet.items() if key.endswith("}id"))
                self._sheets[sheet.attrib["name"]] = archive.read(targets[link][1:])

    def blanked_cells(self, name: str) -> tuple[dict[_Place, str], dict[_Place, str]]:
        """Find a sheet's errors with their text, and its formulas without a value by address."""
        errors, results = {}, {}
        for cell in self._cells(name):
            value = cell.findtext("{*}v", "")
            if cell.get("t") == "e":
                errors[_place(cell.attrib["r"])] = value
            # A formula that gave empty text has no value either, but has the type of text.
            if cell.find("{*}f") is not None:
                results[cell.attrib["r"]] = value or ("text" if cell.get("t") == "str" else "")
        # XlsxWriter stores 0 as the result of every formula.
        all_zero = self._never_calculated and set(results.values()) == {"0"}
        return errors, {_place(at): at for at, value in results.items() if all_zero or not value}

    def _cells(self, name: str) -> Iterator[ElementTree.Element]:
        if name in self._sheets:
            yield from ElementTree.fromstring(self._sheets[name]).iterfind(".//{*}c[@r]")


def _place(address: str) -> _Place:
    letters = address.rstrip("0123456789")
    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters)))
    return int(address[len(letters) :]), column


def _sheet(
    name: str, sheet: CalamineSheet, errors: dict[_Place, str], uncalculated: dict[_Place, str]
) -> Sheet:
    filled: dict[int, dict[int, str]] = defaultdict(dict)
    for row, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
        for column, value in enumerate(values, 1):
            if value != "" and (row, column) not in uncalculated and (text := cell_text(value)):
                filled[row][column] = text
    for (row, column), text in errors.items():
        filled[row][column] = text
    continued = _fill_merged_cells(sheet, filled)
    used = {column for cells in filled.values() for column in cells}
    columns = sorted(used | {column for _, column in uncalculated})
    rows = [
        Row(number, [cells.get(column, "") for column in columns])
        for number, cells in sorted(filled.items())
    ]
    addresses: dict[int, dict[int, str]] = defaultdict(dict)
    for (row, column), address in sorted(uncalculated.items()):
        addresses[row][columns.index(column)] = address
    return Sheet(name, rows, continued=continued, uncalculated=dict(addresses))


def _fill_merged_cells(sheet: CalamineSheet, filled: dict[int, dict[int, str]]) -> frozenset[int]:
    """Copy merged cells down their first column. A note across columns is not a grade in each."""
    continued = set()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # Counted from 0.
        if text := filled.get(top + 1, {}).get(left + 1):
            for row in filled.keys() & range(top + 2, bottom + 2):
                filled[row][left + 1] = text
                continued.add(row)
    return frozenset(continued)
