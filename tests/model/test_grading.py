"""From the networks' output to a grade, with a calibration that changes nothing."""

import numpy as np
import pytest

from spectgrade import Model
from spectgrade.config import Grading
from spectgrade.model.calibration import Calibration
from spectgrade.model.grading import grade_from_evidence
from spectgrade.model.ratio_model import Evidence
from spectgrade.model.site_profiles import SiteMatch
from tests.helpers import measure

UNCHANGED = Calibration(
    inverse_temperature=1,
    offsets=[0] * 4,
    class_priors=[0.25] * 4,
    conformal_thresholds=[0.1] * 4,
    abnormal=[0.5, 0.9],
)


@pytest.fixture(scope="module")
def scan(left_lesion):
    return measure(left_lesion[0])


@pytest.fixture(scope="module")
def builtin():
    return Model.load("builtin")


@pytest.fixture
def graded(scan, builtin):
    def grade(probabilities, calibration=UNCHANGED, **grading):
        config = builtin.manifest.config.model_copy(update={"grading": Grading(**grading)})
        manifest = builtin.manifest.model_copy(update={"config": config})
        match = SiteMatch(manifest.general_profile, calibration)
        return grade_from_evidence(scan, Evidence(np.log(probabilities)), match, manifest)

    return grade


@pytest.mark.parametrize(
    ("p_abnormal", "grade", "flags"),
    [(0.1, 0, ()), (0.115, 0, ("borderline",)), (0.79, 1, ("borderline",)), (0.81, 1, ())],
)
def test_a_close_call_goes_to_review(graded, p_abnormal, grade, flags):
    result = graded([1 - p_abnormal, p_abnormal - 2e-6, 1e-6, 1e-6])
    assert (result.grade, result.flags) == (grade, flags)
    assert result.status == ("review" if flags else "graded")


def test_an_interval_over_the_whole_scale_goes_to_review(graded):
    result = graded([0.15, 0.25, 0.3, 0.3])
    assert (result.grade_low, result.grade_high, result.flags) == (0, 3, ("wide_interval",))


def test_a_rare_grade_needs_less_probability(graded):
    mostly_normal = UNCHANGED.model_copy(update={"class_priors": [0.85, 0.05, 0.05, 0.05]})
    probabilities = [0.8, 0.18, 0.01, 0.01]
    assert (graded(probabilities).grade, graded(probabilities, mostly_normal).grade) == (0, 1)


def test_a_scan_at_the_operating_point_is_abnormal(graded):
    probabilities = [0.8, 0.18, 0.01, 0.01]
    at = graded(probabilities).p_abnormal
    for threshold, grade in ((at, 1), (at + 1e-9, 0)):
        calibration = UNCHANGED.model_copy(update={"abnormal": [threshold, 0.9]})
        assert graded(probabilities, calibration, rule="sensitivity").grade == grade


def test_a_profile_gets_its_readers_thresholds_or_the_calibration_for_its_gain(builtin):
    manifest, unknown = builtin.manifest, builtin.manifest.general_profile
    known = unknown.model_copy(update={"gain": 1.2})
    own = manifest.calibration.model_copy(update={"slope": 9})
    assert manifest.calibration_for(unknown) is manifest.calibration
    assert manifest.calibration_for(known) is manifest.harmonised_calibration
    assert manifest.calibration_for(known.model_copy(update={"thresholds": own})) is own


def test_a_cameras_gain_undoes_its_lower_binding(builtin, scan):
    dimmed = 1 + (scan.crop - 1) * np.float32(0.5)
    expected = builtin.log_probabilities(scan.crop, 1)
    assert builtin.log_probabilities(dimmed, 2) == pytest.approx(expected, abs=1e-3)
    assert builtin.log_probabilities(scan.crop) != pytest.approx(expected, abs=1e-3)
