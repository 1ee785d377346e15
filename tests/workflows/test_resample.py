import shutil

import nibabel as nib
import numpy as np
import pytest

import spectgrade
from tests.helpers import TINY, read_rows, write_rows


@pytest.fixture(scope="module")
def balanced(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("balanced")
    spectgrade.resample(cohort, folder)
    return folder


def test_each_volume_is_the_blend_that_its_row_states(cohort, balanced):
    def parent(name):
        return spectgrade.load_scan(cohort / name).image.get_fdata()

    grades = {row["filename"]: int(row["grade"]) for row in read_rows(cohort / "labels.csv")}
    rows = read_rows(balanced / "labels.csv")
    assert np.bincount([int(row["grade"]) for row in rows]).tolist() == [0, 7, 7, 6]
    for row in rows:
        assert grades[row["parent_a"]] == int(row["grade"])
        assert abs(grades[row["parent_b"]] - int(row["grade"])) <= 1
        a, b = parent(row["parent_a"]), parent(row["parent_b"])
        b = b[::-1] if row["parent_b_mirrored"] == "true" else b
        blend = nib.load(balanced / row["filename"]).get_fdata()
        assert np.allclose(blend, a + float(row["delta"]) * (b - a), atol=0.02)
    assert (balanced / "graph.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("quick_reports")
def test_training_leaves_synthetic_scans_out_even_if_the_table_hides_them(
    cohort, balanced, tmp_path, caplog
):
    data = shutil.copytree(cohort, tmp_path / "data")
    shutil.copytree(balanced / "synthetic", data / "synthetic")
    rows = read_rows(cohort / "labels.csv") + read_rows(balanced / "labels.csv")
    write_rows(data / "labels.csv", [{"scan": r["filename"], "grade": r["grade"]} for r in rows])
    metrics = spectgrade.train(data, tmp_path / "model", settings=TINY)
    assert (metrics["n_scored"], metrics["n_synthetic"]) == (28, 20)
    assert "Synthetic scans are left out" in caplog.text


def test_a_partner_is_mirrored_just_when_its_worse_side_is_the_other(cohort, balanced):
    ratios = {one.scan: one.sbr for one in spectgrade.measure(cohort)}
    for row in read_rows(balanced / "labels.csv"):
        a, b = (ratios[row[parent]] for parent in ("parent_a", "parent_b"))
        leans = [one["putamen_left"] - one["putamen_right"] for one in (a, b)]
        assert (row["parent_b_mirrored"] == "true") == (leans[0] * leans[1] < 0)
