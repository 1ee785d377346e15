from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from spectgrade.ordinal.roc import Surface, roc_curve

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


@given(st.lists(tied_scores, min_size=2, max_size=4))
def test_volume_equals_enumeration(by_grade):
    rising = [all(a < b for a, b in pairwise(scores)) for scores in product(*by_grade)]
    true = np.repeat(range(len(by_grade)), list(map(len, by_grade)))
    volume = Surface(true, np.concatenate(by_grade), len(by_grade)).volume(np.ones(len(true)))
    assert volume == pytest.approx(np.mean(rising))


def test_undefined_without_every_side():
    assert np.isnan(roc_curve(np.array([True, True]), np.array([0.1, 0.2])).auc)
    assert np.isnan(Surface(np.array([0, 2]), np.array([0.1, 0.2]), 3).volume(np.ones(2)))
