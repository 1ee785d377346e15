"""No row or cell of a table is lost or shifted without a word."""

import openpyxl
import pytest

from spectgrade import SpectgradeError
from spectgrade.tables.columns import read_table


def read(path):
    records = read_table(path, {"scan": ["scan"], "grade": ["grade"]}, {"patient": ["patient"]})
    return [[record.get(field) for field in ("scan", "grade", "patient")] for record in records]


def write_workbook(folder, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "labels.xlsx")
    return folder / "labels.xlsx"


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [["scan", "grade", "patient"], ["a", 0, "P1"], ["b", 1], ["c", 2, "P2"], ["d"]]
    path = write_workbook(tmp_path, rows, ["C2:C3", "C4:C5", "B4:B5"])
    assert read(path) == [["a", "0", "P1"], ["b", "1", "P1"], ["c", "2", "P2"], ["d", "2", "P2"]]


def test_merged_titles_and_headings(tmp_path):
    rows = [["Cohort"], ["scan", "Reading", None, "patient"], [None, "grade", "reader"]]
    path = write_workbook(
        tmp_path, [*rows, ["a", 1, "X", "P1"]], ["A1:D1", "A2:A3", "B2:C2", "D2:D3"]
    )
    assert read(path) == [["a", "1", "P1"]]


def test_a_note_merged_across_columns_is_not_in_each_of_them(tmp_path):
    rows = [["scan", "grade", "patient"], ["a", "not read yet"], ["b", "not read yet"]]
    assert [row[2] for row in read(write_workbook(tmp_path, rows, ["B2:C2", "B3:C3"]))] == ["", ""]


@pytest.mark.parametrize(
    ("row", "address"), [(["b", "=B2+1", "P2"], "B3"), (["b", 1, "=C2"], "C3"), (["=A2"], "A3")]
)
def test_a_formula_without_a_value_is_named(tmp_path, row, address):
    path = write_workbook(tmp_path, [["scan", "grade", "patient"], ["a", 0, "P1"], row])
    with pytest.raises(SpectgradeError, match=f"the cell {address} has a formula"):
        read(path)


def test_a_formula_in_an_unused_column_does_no_harm(tmp_path):
    path = write_workbook(tmp_path, [["scan", "twice", "grade"], ["a", "=2*C2", 1]])
    assert read(path) == [["a", "1", ""]]


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    def exhausted(*arguments, **options):
        raise MemoryError

    path = write_workbook(tmp_path, [["scan", "grade"]])
    monkeypatch.setattr("spectgrade.tables.workbooks._sheet", exhausted)
    with pytest.raises(SpectgradeError, match="does not fit in memory"):
        read(path)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "notes",
    [
        ["", '"comma lost', "", ""],
        ["", "", "", '"comma lost'],
        ['"comma lost', "", '"seen twice"', ""],
        ['"on two\nlines"', "", '5" off', ""],
    ],
)
def test_no_row_vanishes_into_a_quote(tmp_path, delimiter, notes):
    rows = [["scan", "grade", "note"], *zip("abcd", "0123", notes, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(map(delimiter.join, rows)))
    assert [row[0] + row[1] for row in read(tmp_path / "labels.csv")] == ["a0", "b1", "c2", "d3"]


def test_an_open_quote_leaves_the_later_cells_of_its_row_in_place(tmp_path):
    (tmp_path / "labels.csv").write_text('scan,note,grade\na,"comma lost,1\nb,,2\n')
    assert read(tmp_path / "labels.csv") == [["a", "1", ""], ["b", "2", ""]]


@pytest.mark.parametrize("units", [",-,-", ",(0-3),[years]"])
def test_a_row_of_units_is_no_record(tmp_path, units):
    (tmp_path / "labels.csv").write_text(f"scan,grade,age\n{units}\na,1,70\n")
    assert read(tmp_path / "labels.csv") == [["a", "1", ""]]


def test_ditto_marks_that_enclose_rows_are_an_error(tmp_path):
    (tmp_path / "labels.csv").write_text('scan,grade,note\na,0,ok\nb,1,"\nc,2,"\nd,3,\n')
    with pytest.raises(SpectgradeError, match="row 3: a quote opens there"):
        read(tmp_path / "labels.csv")
