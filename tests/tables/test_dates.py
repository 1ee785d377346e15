import pytest

from spectgrade.tables.dates import iso_dates


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-02-01T10:00", "", "20260325"],
        ["01.02.2026", "", "25.03.2026"],
        ["1/2/2026 9:30", "", "25/3/2026"],
        ["2/1/2026", "", "3/25/2026"],
        ["1 Feb 2026", "", "2026-03-25"],
    ],
)
def test_a_column_has_one_reading(cells, caplog):
    assert iso_dates(cells) == ["2026-02-01", "", "2026-03-25"]
    assert not caplog.text


@pytest.mark.parametrize(("cell", "cause"), [("01/02/2026", "told apart"), ("46054", "not known")])
def test_any_other_is_named(cell, cause, caplog):
    assert iso_dates([cell, "2026-03-25"]) == ["", "2026-03-25"]
    assert cell in caplog.text
    assert cause in caplog.text
