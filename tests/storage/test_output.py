import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectgrade import SpectgradeError
from spectgrade.storage.csv_output import _cell, unguarded
from spectgrade.storage.files import write_bytes
from spectgrade.storage.journal import Journal
from spectgrade.storage.output import OutputFolder


def folder_at(path, overwrite=False):
    return OutputFolder(path, "job", ("result.txt", "parts"), overwrite)


def test_only_the_same_call_resumes_and_only_while_unfinished(tmp_path):
    folder_at(tmp_path).begin("call")
    write_bytes(tmp_path / "parts/1", b"kept")
    folder_at(tmp_path).begin("call")
    with pytest.raises(SpectgradeError, match="--overwrite"):
        folder_at(tmp_path).begin("another call")
    folder_at(tmp_path).finish()
    with pytest.raises(SpectgradeError, match="--overwrite"):
        folder_at(tmp_path).begin("call")
    assert (tmp_path / "parts/1").read_bytes() == b"kept"


def test_overwrite_removes_only_the_commands_own_entries(tmp_path):
    folder_at(tmp_path).begin("call")
    for name in ("parts/1", "notes.txt"):
        write_bytes(tmp_path / name, b"x")
    folder_at(tmp_path, overwrite=True).begin("another call")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["notes.txt"]


def test_overwrite_never_removes_an_input_or_a_folder_of_the_users(tmp_path):
    write_bytes(tmp_path / "parts/scan.nii", b"x")
    with pytest.raises(SpectgradeError, match="would replace the input"):
        folder_at(tmp_path, overwrite=True).check([tmp_path / "parts/scan.nii"])
    with pytest.raises(SpectgradeError, match="never replaced"):
        folder_at(tmp_path, overwrite=True).begin("call")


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
    assert unguarded(_cell(text)) == text


def test_a_folder_that_the_last_call_did_not_write_is_the_users(tmp_path):
    OutputFolder(tmp_path, "job", ["result.txt"]).begin("call")
    write_bytes(tmp_path / "parts/mine", b"x")
    OutputFolder(tmp_path, "job", ["result.txt"], overwrite=True).begin("call")
    with pytest.raises(SpectgradeError, match="never replaced"):
        folder_at(tmp_path, overwrite=True).begin("call")
    assert (tmp_path / "parts/mine").exists()
