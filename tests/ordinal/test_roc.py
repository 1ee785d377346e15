from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from spectgrade.ordinal.roc import Ranking, roc_curve, sensitivities, volume

tied_scores = st.lists(st.integers(0, 6), min_size=1, max_size=6)


@given(tied_scores, tied_scores)
def test_curve_agrees_with_scikit_learn(negatives, positives):
    scores = np.array(negatives + positives, float)
    positive = np.arange(len(scores)) >= len(negatives)
    curve = roc_curve(positive, scores)
    false, true, thresholds = reference.roc_curve(positive, scores, drop_intermediate=False)
    assert curve.false_positive_rate == pytest.approx(false)
    assert curve.true_positive_rate == pytest.approx(true)
    assert curve.thresholds == pytest.approx(thresholds)
    assert curve.auc == pytest.approx(reference.roc_auc_score(positive, scores))


def shares_of(by_grade, weights=None):
    true = np.repeat(range(len(by_grade)), list(map(len, by_grade)))
    weights = np.ones((1, len(true))) if weights is None else weights
    return Ranking(true, np.concatenate(by_grade), len(by_grade)).shares(weights)


@given(st.lists(tied_scores, min_size=2, max_size=4))
def test_volume_equals_enumeration_with_ties_broken_in_every_way(by_grade):
    rising = [
        sorted(pairs := list(zip(scores, draws, strict=True))) == pairs
        for scores in product(*by_grade)
        for draws in permutations(range(len(by_grade)))
    ]
    assert volume(shares_of(by_grade)) == pytest.approx(np.mean(rising))


def test_a_constant_score_has_the_volume_of_chance():
    assert volume(shares_of([[1, 1]] * 4)) == pytest.approx(1 / 24)


@given(tied_scores, tied_scores)
def test_weights_count_like_repeated_cases(negatives, positives):
    scores, rates = np.array(negatives + positives), np.linspace(0, 1, 13)
    positive = np.arange(len(scores)) >= len(negatives)
    weights = np.random.default_rng(0).integers(1, 4, (3, len(scores)))
    shares = shares_of([negatives, positives], weights)
    for times, auc, band in zip(weights, volume(shares), sensitivities(shares, rates), strict=True):
        false, true, _ = reference.roc_curve(
            positive, scores, sample_weight=times, drop_intermediate=False
        )
        assert auc == pytest.approx(reference.auc(false, true))
        assert band == pytest.approx([true[false <= rate + 1e-9].max() for rate in rates])


def test_undefined_without_every_side():
    assert np.isnan(roc_curve(np.array([True, True]), np.array([0.1, 0.2])).auc)
    assert np.isnan(volume(shares_of([[0.1], [], [0.2]])))
