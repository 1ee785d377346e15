import os

import pytest

from spectgrade import SpectgradeError
from spectgrade.storage.files import append_json_line, read_json_lines, write_bytes


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write_bytes(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SpectgradeError, match="No space left"):
        write_bytes(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_cut_off_journal_line_loses_only_itself(tmp_path):
    (tmp_path / "journal").write_text('{"row": 1}\n{"ro')
    append_json_line(tmp_path / "journal", {"row": 3})
    assert read_json_lines(tmp_path / "journal") == [{"row": 1}, {"row": 3}]
