import numpy as np
import pytest

import spectgrade
from spectgrade.ordinal.embeddings import ordinality
from tests.helpers import read_rows


def by_method(table, out, **options):
    return {
        row["method"]: row for row in spectgrade.latent(table=table, out=out, **options)["results"]
    }


def per_class(row, prefix):
    return [value for key, value in row.items() if key.startswith(prefix)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("newthyroid", {"LDA": [0.051, 0.042, 0.183]}),
        ("bondrate", {"LDA": [0.050, 0.101, 0.019, 0.006], "PCA": [0.815, 0.423, 0.422, 0.971]}),
        (
            "contact-lenses",
            {"LDA": [1, 0.013, 0.107], "PCA": [1, 0.4, 1], "BVP": [0.760, 0.013, 0.107]},
        ),
        ("pasture", {"LDA": [0, 0, 0]}),
    ],
)
def test_the_published_intersections(real_data, tmp_path, data, expected):
    rows = by_method(real_data / f"tabular/{data}.csv", tmp_path)
    assert len(rows) == 7
    for method, values in expected.items():
        assert per_class(rows[method], "ic_") == pytest.approx(values, abs=1e-3)
    if data == "bondrate":
        for method in ("PCA", "BVP"):
            assert per_class(rows[method], "dfo_")[1:] == [0.5, 0.5, 1]
    if data == "contact-lenses":
        assert (rows["LDA"]["bs"], rows["LDA"]["mean_dfo"]) == (1, 1)


def test_the_published_view_of_pasture(real_data):
    table = np.loadtxt(real_data / "tabular/pasture.csv", delimiter=",", skiprows=1)
    X, ranks = (
        table[:, :-1] / np.linalg.norm(table[:, :-1], axis=0).clip(1e-12),
        table[:, -1].astype(int) - 1,
    )
    scores = ordinality(spectgrade.BestViewPoint().fit_transform(X, ranks), ranks)
    assert scores.intersection == pytest.approx([0.050, 0.333, 0.267], abs=1e-3)


def test_three_centres_keep_their_distances():
    X, ranks = np.random.default_rng(0).normal(size=(30, 6)), np.arange(30) % 3
    centres = np.array([X[ranks == rank].mean(axis=0) for rank in range(3)])
    seen = spectgrade.BestViewPoint().fit(X, ranks).transform(centres)
    assert np.allclose(
        *(np.linalg.norm(c - np.roll(c, 1, axis=0), axis=1) for c in (centres, seen))
    )


def test_both_normalisations_of_total_overlap():
    points, ranks = np.tile([[0, 0], [1, 0], [0, 1.0]], (3, 1)), np.repeat(range(3), 3)
    assert ordinality(points, ranks).intersection == pytest.approx([1, 0.4, 1])
    assert ordinality(points, ranks, "per-class").intersection == pytest.approx([1, 1, 1])


def test_two_classes_a_lone_sample_and_a_singular_covariance(tmp_path):
    rows = ["0;0;1", "1,5;0;1", "2;0;1", "5;5;2", "5;5;2", "5;5;2", "9;9;3"]
    (tmp_path / "table.csv").write_text("\n".join(rows))
    summary = spectgrade.latent(table=tmp_path / "table.csv", out=tmp_path)
    assert "grade 3 has one sample" in summary["notes"][0]
    view = read_rows(tmp_path / "ordinality.csv")[0]
    assert (view["method"], view["mean_ic"], view["bs"], view["mean_dfo"]) == ("BVP", "0", "0", "")


def test_a_networks_features(model, cohort, tmp_path):
    summary = spectgrade.latent(model, cohort, out=tmp_path, fold=2)
    assert summary["results"][0]["mean_dfo"] == 0
    assert "trained on simulated scans" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "inside the network" in (model / "evaluation/report.html").read_text(encoding="utf-8")
