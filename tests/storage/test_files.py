import csv
import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectgrade import SpectgradeError
from spectgrade.storage.csv_output import _cell, format_csv, remove_guard
from spectgrade.storage.files import write_bytes
from spectgrade.storage.journal import Journal


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write_bytes(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SpectgradeError, match="No space left"):
        write_bytes(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_cut_off_journal_line_loses_only_itself(tmp_path):
    journal = Journal(tmp_path / "journal")
    journal.path.write_text('{"row": 1}\n{"ro')
    journal.add({"row": 3})
    assert journal.entries() == [{"row": 1}, {"row": 3}]


@given(st.text("'=+-@a1", max_size=5))
def test_text_never_becomes_a_formula_and_reads_back(text):
    assert not _cell(text).startswith(tuple("=+-@"))
    assert remove_guard(_cell(text)) == text


@given(st.text('\r\n", a', min_size=1, max_size=5))
def test_line_breaks_stay_inside_their_cell(text):
    written = format_csv(["a", "b"], [{"a": f"x{text}", "b": 1}])
    assert list(csv.reader(io.StringIO(written, newline=""))) == [["a", "b"], [f"x{text}", "1"]]
