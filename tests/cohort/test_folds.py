import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spectgrade.cohort.folds import assign_folds


@given(st.integers(0, 1000))
def test_patients_stay_together_and_every_fold_has_every_grade(seed):
    grade_of_patient = np.repeat(range(4), [30, 5, 6, 10])
    patients = np.repeat(range(51), np.random.default_rng(seed).integers(1, 3, 51))
    ranks = grade_of_patient[patients]
    fold_of = assign_folds(ranks, patients, 5, seed)
    assert len(set(zip(patients, fold_of, strict=True))) == 51
    assert len(set(zip(ranks, fold_of, strict=True))) == 20
