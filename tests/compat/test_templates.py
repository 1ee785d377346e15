"""The templates of the earlier measurement methods."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from spectgrade.compat.following.templates import (
    following_template,
    head_template,
    striatum_template,
)
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.geometry.volume import Volume


@pytest.mark.parametrize("template", [head_template, striatum_template, following_template])
def test_templates_are_symmetric(template):
    picture = template().picture(template().usual_weights)
    assert np.allclose(picture, picture[::-1], atol=1e-5)


def test_drift_recovers_a_known_shift_whatever_is_out_of_view():
    template, shift = striatum_template(), np.array([1.5, -2, 1])
    picture = 3 * template.picture(template.usual_weights) + 1
    for voxels in (picture, picture[..., :-5]):
        view = Volume(voxels, pose_matrix(shift) @ template.affine)
        assert template.drift(view, np.eye(3)[..., None])[1] == pytest.approx(shift, abs=0.3)


def test_the_template_fit_is_non_negative_least_squares():
    template = head_template()
    noise = np.random.default_rng(0).normal(0, 0.1, template.mask.shape)
    voxels = template.picture(template.usual_weights * [1, 1, 1, -3, 1, 1, 1]) + noise
    padded = Volume(np.pad(voxels, 1), template.affine @ pose_matrix((-1, -1, -1)))
    design, values = template.parts[:, template.mask].T.astype(float), voxels[template.mask]
    reference = LinearRegression(positive=True).fit(design, values)
    fit = template.fit(padded, np.eye(4))
    assert fit.weights == pytest.approx(reference.coef_, abs=1e-4)
    assert fit.explained == pytest.approx(reference.score(design, values))
