import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import spectgrade
from spectgrade import SpectgradeError
from tests.helpers import write_rows


def tables(folder, true, predicted, probabilities=None, patients=None):
    grades = [{"scan": f"s{row}.nii.gz", "grade": grade} for row, grade in enumerate(predicted)]
    for row, values in zip(grades, [] if probabilities is None else probabilities, strict=False):
        row.update({f"p_{rank}": p for rank, p in enumerate(values)})
    labels = [
        {"id": f"s{row}", "label": grade, "patient": row if patients is None else patients[row]}
        for row, grade in enumerate(true)
    ]
    return write_rows(folder / "grades.csv", grades), write_rows(folder / "labels.csv", labels)


def test_files_and_aucs(tmp_path):
    rng = np.random.default_rng(0)
    true = np.tile(range(4), 15)
    p = np.array([rng.dirichlet(1 + np.eye(4)[grade]) for grade in true])
    scale = ["<script>", "$a$", "=1+1", "d"]
    metrics = spectgrade.evaluate(*tables(tmp_path, true, p.argmax(1), p), tmp_path, scale=scale)
    per_class = [roc_auc_score(true == grade, p[:, grade]) for grade in range(4)]
    per_cut = [roc_auc_score(true > cut, p[:, cut + 1 :].sum(axis=1)) for cut in range(3)]
    assert metrics["auc_per_class"] + metrics["auc_per_cut"] == pytest.approx(per_class + per_cut)
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics
    assert {path.suffix for path in tmp_path.glob("roc.*")} == {".png", ".svg", ".pdf", ".csv"}
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ",=1+1" not in (tmp_path / "roc.csv").read_text()


def test_grades_alone_with_absent_refused_and_unmatched(tmp_path):
    grades, labels = tables(tmp_path, [0, 0, 3, 3, 1, 2], [0, 3, 3, 0, ""])
    metrics = spectgrade.evaluate(grades, labels, tmp_path / "out")
    assert (metrics["n_scored"], metrics["n_refused"], metrics["n_unmatched"]) == (4, 1, 1)
    assert (metrics["amae"], metrics["absent_grades"]) == (1.5, [1, 2])
    assert metrics["auc_per_class"] == [None] * 4
    assert metrics["intervals"]["mae_per_class"][1] is None


def test_intervals_match_theory_and_ignore_repeats_of_a_patient(tmp_path):
    true, predicted = [0] * 100, [0] * 70 + [1] * 30
    once = spectgrade.evaluate(*tables(tmp_path, true, predicted))
    repeated = spectgrade.evaluate(
        *tables(tmp_path, true * 4, predicted * 4, patients=[*range(100)] * 4)
    )
    margin = 1.96 * np.sqrt(0.7 * 0.3 / 100)
    assert once["intervals"]["accuracy"] == pytest.approx([0.7 - margin, 0.7 + margin], abs=0.015)
    assert repeated["intervals"]["accuracy"] == once["intervals"]["accuracy"]


@pytest.mark.parametrize(
    ("predicted", "probabilities", "message"),
    [
        ([4], None, "--scale"),
        ([0], [[0.5, 0.5]], "p_0 to p_3"),
        ([0], [[0.5, 0.5, 0.5, 0]], "sum to 1"),
        ([0], [["x", 1, 0, 0]], "sum to 1"),
        ([""], None, "No graded scan"),
    ],
)
def test_unusable_grades(tmp_path, predicted, probabilities, message):
    with pytest.raises(SpectgradeError, match=message):
        spectgrade.evaluate(*tables(tmp_path, [0], predicted, probabilities))
