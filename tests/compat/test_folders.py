import json
import shutil
import tarfile
from contextlib import closing
from dataclasses import asdict
from datetime import date
from pathlib import Path

import pytest

import spectgrade
from spectgrade import SpectgradeError
from spectgrade.batch.examination import Stated
from spectgrade.batch.store import Store
from spectgrade.readers.discovery import find_scans
from spectgrade.storage.database import Database
from spectgrade.storage.files import fingerprint
from tests.helpers import Stop, read_rows, scans_of, stop_at
from tests.release.released_scans import SCANS

RELEASE = Path(__file__).parents[1] / "release"


def test_a_folder_of_the_first_release_keeps_its_rows(cohort, tmp_path):
    shutil.copy(RELEASE / "grades.csv", tmp_path)
    record = {"version": "0.1.0", "call": "0", "owned": ["grades.csv"], "finished": True}
    (tmp_path / ".spectgrade-grade.json").write_text(json.dumps(record))
    scan = scans_of(cohort, 0)[0]
    with pytest.raises(SpectgradeError, match="another model"):
        spectgrade.grade("builtin", scan, tmp_path, append=True)
    spectgrade.grade(RELEASE / "format-1", scan, tmp_path, append=True)
    released, (*rows, _) = read_rows(RELEASE / "grades.csv"), read_rows(tmp_path / "grades.csv")
    for old, new in zip(released, rows, strict=True):
        assert old.items() <= new.items()
        assert new["flags"] == ("earlier_release" if old["reason"] else "")


def test_an_unfinished_batch_of_the_first_release_keeps_its_journals_rows(cohort, tmp_path):
    scans, model = scans_of(cohort, 0)[:2], RELEASE / "format-1"
    with pytest.raises(Stop):
        spectgrade.grade(model, scans, tmp_path, progress=stop_at("Grading", 0))
    (first,) = spectgrade.grade(model, scans[0])
    line = {"result": asdict(first) | {"notes": "From the journal."}, "thumbnail": ""}
    (tmp_path / "grades.unfinished.jsonl").write_text(json.dumps(line))
    results = spectgrade.grade(model, scans, tmp_path)
    assert [one.notes == "From the journal." for one in results] == [True, False]
    assert not (tmp_path / "grades.unfinished.jsonl").exists()


def test_a_namesake_of_a_first_release_row_gets_its_own(cohort, tmp_path):
    model, out, paths = RELEASE / "format-1", tmp_path / "out", {}
    for month, grade in (("jan", 0), ("feb", 3)):
        (tmp_path / month).mkdir()
        paths[month] = shutil.copy(scans_of(cohort, grade)[0], tmp_path / month / "001.nii.gz")
    spectgrade.grade(model, paths["jan"], out)
    (out / ".spectgrade-grades.sqlite").unlink()
    (out / "cameras.html").unlink()
    record = {"version": "0.1.0", "call": "0", "owned": ["grades.csv"], "finished": True}
    (out / ".spectgrade-grade.json").write_text(json.dumps(record))
    for month in ("feb", "jan"):
        spectgrade.grade(model, paths[month], out, append=True)
        names = sorted(row["scan"] for row in read_rows(out / "grades.csv"))
        assert names == ["001.nii.gz", "feb/001.nii.gz"]


@pytest.fixture
def second_release(tmp_path):
    with tarfile.open(RELEASE / "format-2/stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "empty").mkdir()
    return tmp_path


@pytest.mark.parametrize("step", ["store.Store._add_result", "migration.remove_ledger"])
def test_a_kill_during_the_migration_loses_nothing(step, second_release, monkeypatch):
    out, empty = second_release / "results", second_release / "empty"
    before = read_rows(out / "grades.csv")

    def stop(*_):
        raise Stop

    with monkeypatch.context() as patch, pytest.raises(Stop):  # noqa: PT012
        patch.setattr(f"spectgrade.batch.{step}", stop)
        spectgrade.grade("builtin", empty, out, append=True)
    spectgrade.grade("builtin", empty, out, append=True)
    for old, new in zip(before, read_rows(out / "grades.csv"), strict=True):
        assert old.items() <= new.items()
    assert not list(out.glob("*.jsonl"))


def test_what_the_second_release_was_told_lasts(second_release):
    ledger = second_release / "measures/.spectgrade-measures.jsonl"
    line = json.loads(ledger.read_text().strip().splitlines()[-1])
    note = "It was nudged by 2, 0, -1.5 mm and 0, 3, 0 degrees."
    line["entry"]["result"] |= {"notes": note, "age": 61.5}
    line["entry"] |= {"patient": "P1", "day": date(2020, 1, 2).toordinal()}
    said = ["neurological", 61.5, [False, [2.0, 0.0, -1.5, 0.0, 3.0, 0.0]], ""]
    line["options"] = fingerprint(
        [said, "P1", "2020-01-02", [True, False, "", False, False, False]]
    )
    scan = SCANS / "native.dcm"
    line["entry"]["digest"] = find_scans([scan]).scans[0].digest()
    ledger.write_text(json.dumps(line))
    (result,) = spectgrade.measure(scan, ledger.parent, append=True)
    assert result.scan == line["entry"]["result"]["scan"]
    assert (note in result.notes, result.age) == (True, 61.5)
    with closing(Database(ledger.parent, "measures")) as database:
        (kept,) = Store(database).find("name", result.scan)
    assert kept.stated == Stated(61.5, "", "P1", "2020-01-02", "neurological")
