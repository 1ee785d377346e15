import numpy as np
import pytest
from scipy import stats

from spectgrade.evaluation.significance import corrected_t_test, holm

DIFFERENCES = np.array([0.03, 0.01, 0.04, -0.01, 0.05])


def test_overlap_shrinks_the_t_statistic_by_the_published_factor():
    plain = stats.ttest_1samp(DIFFERENCES, 0)
    assert corrected_t_test(DIFFERENCES, 0) == pytest.approx(plain.pvalue)
    assert corrected_t_test(DIFFERENCES, 1 / 4) == pytest.approx(
        2 * stats.t.sf(plain.statistic / 1.5, 4)
    )
    assert corrected_t_test(0 * DIFFERENCES, 1 / 4) == 1


def test_holm_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])
