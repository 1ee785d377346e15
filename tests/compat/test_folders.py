import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import spectgrade
from spectgrade import SpectgradeError
from tests.helpers import Stop, read_rows, scans_of, stop_at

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
