import logging

import numpy as np
import pytest

import spectgrade
from spectgrade import SpectgradeError
from tests.helpers import TINY, read_rows, scans_of, stop_at, write_rows


def relabelled(cohort, path, grades):
    rows = read_rows(cohort / "labels.csv")
    new = grades([int(row["grade"]) for row in rows])
    return write_rows(path, [row | {"grade": grade} for row, grade in zip(rows, new, strict=True)])


@pytest.mark.usefixtures("quick_reports")
def test_reversed_labels_stop_training_and_name_the_scale(cohort, tmp_path):
    labels = relabelled(cohort, tmp_path / "labels.csv", lambda old: 3 - np.array(old))
    with pytest.raises(SpectgradeError, match=r"Binding rises with the grade.*--scale 3,2,1,0"):
        spectgrade.train(cohort, tmp_path / "model", labels=labels, progress=stop_at("Training"))
    rows = spectgrade.check(cohort, labels=labels, scale="3,2,1,0")
    assert "error" not in {row["status"] for row in rows}


@pytest.mark.usefixtures("quick_reports")
def test_a_model_no_better_than_chance_says_so_everywhere(cohort, tmp_path, caplog):
    labels = relabelled(cohort, tmp_path / "labels.csv", np.random.default_rng(0).permutation)
    with caplog.at_level(logging.WARNING):
        spectgrade.train(cohort, tmp_path / "model", labels=labels, settings=TINY)
    warning = "no better than chance"
    assert warning in caplog.text
    assert warning in (tmp_path / "model/model-card.html").read_text("utf-8")
    for result in spectgrade.grade(tmp_path / "model", scans_of(cohort, 0)[:2]):
        assert (result.status, warning in result.reason) == ("review", True)
