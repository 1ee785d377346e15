import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from spectgrade import SpectgradeError, ordinal_metrics
from spectgrade.ordinal.metrics import ranked_probability_errors


def test_reference_values():
    true, predicted = [0, 0, 0, 1, 1, 2, 2, 3, 3, 3], [0, 0, 1, 1, 3, 2, 1, 3, 3, 0]
    expected = {
        "amae": 0.708333,
        "mmae": 1,
        "minimum_sensitivity": 0.5,
        "geometric_mean_sensitivity": 0.577350,
        "extreme_grade_sensitivity": 0.666667,
        "one_off_accuracy": 0.8,
        "kappa_linear": 0.477612,
        "kappa_quadratic": 0.482759,
        "kendall_tau_b": 0.438397,
        "spearman": 0.474036,
    }
    metrics = ordinal_metrics(true, predicted, n_grades=4)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_reference_ranked_probability_score():
    p = [[0.7, 0.2, 0.1, 0], [0.1, 0.6, 0.2, 0.1], [0, 0.2, 0.5, 0.3], [0.1, 0.1, 0.2, 0.6]]
    errors = ranked_probability_errors(np.array([0, 1, 3, 3]), np.array(p))
    assert errors.mean() == pytest.approx(0.2375)


def test_an_absent_grade_never_shrinks_distances():
    metrics = ordinal_metrics([0, 0, 3, 3], [0, 3, 3, 0], n_grades=4)
    assert (metrics["amae"], metrics["one_off_accuracy"]) == (1.5, 0.5)
    assert np.isnan(metrics["mae_per_class"][1:3]).all()
    metrics = ordinal_metrics([0, 0, 1, 1], [0, 3, 1, 3], n_grades=4)
    assert metrics["one_off_accuracy"] == 0.5
    assert np.isnan(metrics["extreme_grade_sensitivity"])
    assert ordinal_metrics([0, 0, 2, 3], [0, 1, 2, 3], n_grades=4)["minimum_sensitivity"] == 0.5


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=3, max_size=40))
def test_agrees_with_scipy_and_scikit_learn(pairs):
    true, predicted = np.array(pairs).T
    assume(np.ptp(true) and np.ptp(predicted))
    expected = {
        "mae": reference.mean_absolute_error(true, predicted),
        "accuracy": reference.accuracy_score(true, predicted),
        "kendall_tau_b": stats.kendalltau(true, predicted).statistic,
        "spearman": stats.spearmanr(true, predicted).statistic,
        "kappa_quadratic": reference.cohen_kappa_score(
            true, predicted, labels=range(5), weights="quadratic"
        ),
    }
    metrics = ordinal_metrics(true, predicted, n_grades=5)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    specificity = [np.mean(predicted[true != grade] != grade) for grade in range(5)]
    assert metrics["specificity_per_class"] == pytest.approx(specificity)


def test_cost_rows_are_true_grades():
    metrics = ordinal_metrics([1, 1, 0, 0], [0, 1, 0, 0], n_grades=2, costs=[[0, 1], [8, 0]])
    assert metrics["mean_cost"] == 2


@pytest.mark.parametrize("predicted", [[0, 4], [0, -1], [0, 0.5], [0]])
def test_bad_ranks_are_errors(predicted):
    with pytest.raises(SpectgradeError):
        ordinal_metrics([0, 1], predicted, n_grades=4)
