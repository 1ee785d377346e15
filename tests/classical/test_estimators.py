import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

import spectgrade
from spectgrade.cohort.feature_table import read_feature_table
from spectgrade.comparison.plan import ESTIMATORS
from spectgrade.ordinal.embeddings import LSDA


def build(name, **parameters):
    estimator = ESTIMATORS[name][0]()
    return estimator.set_params(**parameters)


@pytest.mark.parametrize(
    ("name", "parameters", "correct", "tolerance"),
    [
        ("pom", {}, 25, 2),
        ("svc1v1", {"C": 10, "gamma": 1}, 58, 2),
        ("svc1va", {"C": 10, "gamma": 10}, 68, 2),
        ("svr", {"C": 10, "gamma": 10, "epsilon": 0.1}, 73, 2),
        ("cssvc", {"C": 10, "gamma": 1}, 47, 2),
        ("svorim", {"C": 10, "gamma": 1}, 67, 2),
        ("kdlor", {"gamma": 0.1, "u": 0.001}, 64, 2),
        ("opbe", {"C": 10, "gamma": 10}, 69, 2),
        ("nnpom", {"hidden": 10, "max_iter": 1000, "penalty": 0.01}, 0.95 * 75, 0.1 * 75),
    ],
)
def test_orcas_results_on_toy(real_data, name, parameters, correct, tolerance):
    train, test = (
        read_feature_table(real_data / f"tabular/toy_{part}.csv") for part in ("train", "test")
    )
    predicted = build(name, **parameters).fit(train.features, train.ranks).predict(test.features)
    assert (predicted == test.ranks).sum() == pytest.approx(correct, abs=tolerance)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("n_grades", [2, 4])
def test_learns_ordered_classes_under_any_labels(name, n_grades):
    ranks = np.arange(80) % n_grades
    X = np.random.default_rng(0).normal(np.c_[ranks, -ranks], 0.15)
    model = build(name).fit(X[:60], 10 * ranks[:60] + 3)
    assert np.mean(model.predict(X[60:]) == 10 * ranks[60:] + 3) >= 0.9
    assert stats.spearmanr(model.severity(X[60:]), ranks[60:]).statistic > 0.8


def test_pom_recovers_the_model_that_made_the_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 2))
    ranks = np.digitize(X @ [2, -1] + rng.logistic(size=8000), [-1, 0.5, 3])
    assert spectgrade.POM().fit(X, ranks).thresholds_ == pytest.approx([-1, 0.5, 3], abs=0.12)


def test_pcdoc_latent_values_by_hand():
    X, ranks = np.array([[0.0], [2], [3], [6], [8], [10]]), np.array([0, 0, 1, 1, 2, 2])
    targets, _ = spectgrade.PCDOC()._latent(X, ranks, 3)
    assert targets == pytest.approx([0, 1 / 9, 0.5, 0.5, 1 - 1 / 12, 1])


@pytest.mark.parametrize(
    ("code", "middle_machine"),
    [
        ("ordered-partitions", [-1, -1, 1, 1]),
        ("one-vs-next", [0, -1, 1, 0]),
        ("one-vs-followers", [0, -1, 1, 1]),
        ("one-vs-previous", [-1, -1, 1, 0]),
    ],
)
def test_decomposition_codes(code, middle_machine):
    assert build(code).fit(np.eye(4), range(4)).codes_[:, 1].tolist() == middle_machine


@pytest.mark.parametrize(
    "estimator",
    [
        *(build(name) for name in ESTIMATORS if name not in ("nnpom", "hyperspheres")),
        spectgrade.NNPOM(hidden=8, max_iter=60),
        spectgrade.HypersphereNetwork(hidden=8, max_iter=60),
        spectgrade.BestViewPoint(),
        LSDA(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:The text labels")
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_an_ordered_categorical_is_followed_and_sorted_text_is_warned_of():
    names, ranks = ["normal", "mild", "moderate", "severe"], np.arange(60) % 3
    X = np.random.default_rng(0).normal(np.c_[ranks, -ranks], 0.15)
    y = pd.Series(pd.Categorical.from_codes(ranks, names, ordered=True))
    with warnings.catch_warnings(action="error", category=UserWarning):
        resampler = spectgrade.OrdinalGraphResampler(random_state=0)
        model = spectgrade.POM().fit(*resampler.fit_resample(X[2:], y[2:]))
        view = spectgrade.BestViewPoint().fit(X, y)
    assert model.classes_.tolist() == names[:3]
    assert model.predict(X).tolist() == y.tolist()
    assert model.predict_proba(X).argmax(axis=1).tolist() == ranks.tolist()
    assert np.allclose(view.components_, spectgrade.BestViewPoint().fit(X, ranks).components_)
    with pytest.warns(UserWarning, match="mild < moderate < normal"):
        spectgrade.POM().fit(X, y.tolist())
