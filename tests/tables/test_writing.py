import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from spectgrade.tables.writing import _cell, format_csv, remove_guard


@given(st.text("'=+-@a1", max_size=5))
def test_text_never_becomes_a_formula_and_reads_back(text):
    assert not _cell(text).startswith(tuple("=+-@"))
    assert remove_guard(_cell(text)) == text


@given(st.text('\r\n", a', min_size=1, max_size=5))
def test_line_breaks_stay_inside_their_cell(text):
    written = format_csv(["a", "b"], [{"a": f"x{text}", "b": 1}])
    assert list(csv.reader(io.StringIO(written, newline=""))) == [["a", "b"], [f"x{text}", "1"]]
