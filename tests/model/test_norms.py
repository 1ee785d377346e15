from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from spectgrade.geometry.atlas import striatal_regions
from spectgrade.model.norms import Norms


def sbr(value):
    return dict.fromkeys(striatal_regions(), value)


def normals(ages, values):
    return [
        SimpleNamespace(sbr=sbr(value), age=age, sex="", crop=np.full((4, 4, 4), 1 + value))
        for age, value in zip(ages, values, strict=True)
    ]


AGES = np.linspace(45, 85, 400)
VALUES = np.random.default_rng(0).normal(3 - 0.012 * AGES, 0.2)


def test_z_scores_follow_a_regression_on_age():
    norms, line = Norms.fit(normals(AGES, VALUES)), stats.linregress(AGES, VALUES)
    sd = np.std(VALUES - line.intercept - line.slope * AGES, ddof=2)
    expected = (1.7 - line.intercept - line.slope * 80) / sd
    assert norms.z_scores(sbr(1.7), 80)["putamen_left"] == pytest.approx(expected, rel=0.03)
    assert norms.note(80) == ""


@pytest.mark.parametrize("age", [None, 20])
def test_without_a_usable_age_they_are_unadjusted_and_say_so(age):
    norms = Norms.fit(normals(AGES, VALUES))
    expected = (1.7 - VALUES.mean()) / VALUES.std(ddof=1)
    assert norms.z_scores(sbr(1.7), age)["caudate_right"] == pytest.approx(expected, rel=0.03)
    assert "not adjusted" in norms.note(age)


def test_too_few_normals_give_a_note_instead():
    norms = Norms.fit(normals(AGES[:19], VALUES[:19]))
    assert norms.z_scores(sbr(1.7), 60) == {}
    assert "19 normals" in norms.note(60)


def test_twenty_normals_give_standard_z_scores_to_new_ones():
    rng, z_scores = np.random.default_rng(0), []
    for _ in range(60):
        ages = rng.uniform(45, 85, 30)
        values = 2 * 0.9945 ** (ages - 65) * rng.normal(1, 0.17, 30)
        norms = Norms.fit(normals(ages[:20], values[:20]))
        fresh = zip(values[20:], ages[20:], strict=True)
        z_scores += [norms.z_scores(sbr(value), age)["putamen_left"] for value, age in fresh]
    assert (np.mean(z_scores), np.std(z_scores)) == pytest.approx((0, 1), abs=0.1)
