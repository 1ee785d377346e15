import shutil

import numpy as np
import pytest

import spectgrade
from spectgrade import SpectgradeError
from tests.helpers import TINY, Stop, read_rows, stop_at, write_rows


def weights(model):
    return [path.read_bytes() for path in sorted(model.glob("weights/fold-*"))]


def test_the_model_has_learned_the_order(model, cohort):
    severity = np.array([result.severity for result in spectgrade.grade(model, cohort)])
    labels = [int(row["grade"]) for row in read_rows(cohort / "labels.csv")]
    assert np.corrcoef(severity, labels)[0, 1] > 0.8


def test_a_killed_run_resumes_to_the_same_model(cohort, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    spectgrade.train(cohort, whole, settings=TINY)
    with pytest.raises(Stop):
        spectgrade.train(cohort, broken, settings=TINY, progress=stop_at("Training fold 2"))
    with pytest.raises(SpectgradeError, match="not a finished model"):
        spectgrade.grade(broken, cohort)
    with pytest.raises(SpectgradeError, match="other inputs or settings"):
        spectgrade.train(cohort, broken, settings=TINY, seed=9)
    spectgrade.train(cohort, broken, settings=TINY, progress=stop_at("Training fold 1"))
    for name in ("model.json", "evaluation/metrics.json", "evaluation/grades.csv"):
        assert (broken / name).read_bytes() == (whole / name).read_bytes()


def test_a_held_out_scan_never_shapes_its_folds_network(cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    spectgrade.train(data, tmp_path / "before", settings=TINY)
    folds = read_rows(tmp_path / "before/evaluation/folds.csv")
    held = next(row["scan"] for row in folds if row["fold"] == "1" and row["grade"] == "1")
    other = spectgrade.simulate(tmp_path / "other", scans=[0, 0, 0, 1])
    shutil.copy(next(other.glob("scans/*")), data / held)
    spectgrade.train(data, tmp_path / "after", settings=TINY)
    before, after = weights(tmp_path / "before"), weights(tmp_path / "after")
    assert before[0] == after[0]
    assert before[1] != after[1]


def test_a_rare_grade_is_refused_before_any_work(cohort, tmp_path):
    with pytest.raises(SpectgradeError, match=r"at least 6 patients.*'mild' has 5"):
        spectgrade.train(
            cohort, tmp_path / "model", settings={"training.folds": 6}, progress=stop_at("")
        )
    assert not (tmp_path / "model").exists()


def test_two_grades_with_a_bad_scan_and_a_missing_one(cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    rows = [
        {"scan": row["filename"], "label": "negative" if row["grade"] == "0" else "positive"}
        for row in read_rows(data / "labels.csv")
    ]
    write_rows(data / "labels.csv", rows)
    (data / rows[0]["scan"]).write_bytes(b"not a scan")
    (data / rows[1]["scan"]).unlink()
    with pytest.raises(SpectgradeError, match="--scale"):
        spectgrade.train(data, tmp_path / "model", settings=TINY)
    settings = TINY | {"network.link": "cloglog", "network.backbone": "compact"}
    metrics = spectgrade.train(
        data, tmp_path / "model", settings=settings, scale="negative,positive"
    )
    assert (metrics["n_scored"], metrics["n_refused"]) == (26, 2)
    assert metrics["trained_on"] == "simulated"  # Known from the scans' headers alone.
    findings = read_rows(tmp_path / "model/evaluation/findings.csv")
    assert {row["scan"] for row in findings if row["status"] == "refused"} == {
        row["scan"] for row in rows[:2]
    }
    (result,) = spectgrade.grade(tmp_path / "model", data / rows[2]["scan"])
    assert len(result.probabilities) == 2
