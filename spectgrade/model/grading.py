"""From a model's evidence to a result: calibration, the decision rule and the flags."""

from dataclasses import replace

import numpy as np

from spectgrade.config import Grading
from spectgrade.flags import Code, ScanError
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.calibration import Calibration, OperatingPoint, Thresholds
from spectgrade.model.manifest import Manifest
from spectgrade.model.norms import Norms
from spectgrade.model.ratio_model import Evidence
from spectgrade.model.site_profiles import SiteMatch
from spectgrade.model.training_range import out_of_distribution
from spectgrade.ordinal.decision import decision_costs, least_cost_grade
from spectgrade.ordinal.roc import expected_grade
from spectgrade.results.result import ScanResult, measured_result, with_flags
from spectgrade.results.technique import technique_notes
from spectgrade.results.uptake import contradicts, percent_of_expected, uptake_levels

# A part contests a normal grade from this probability of abnormal, and any other below this one.
_CONTESTS_NORMAL, _CONTESTS_ABNORMAL = 0.3, 0.25


def grade_from_evidence(
    scan: Scan, evidence: Evidence, match: SiteMatch, manifest: Manifest
) -> ScanResult:
    profile, calibration, grading = match.profile, match.calibration, manifest.config.grading
    probabilities = calibration.probabilities(evidence.log_q)
    if not np.isfinite(probabilities).all():
        raise ScanError(Code.BEYOND_THE_MODEL())
    p_abnormal = float(probabilities[1:].sum())
    costs = decision_costs(grading.rule, np.array(calibration.class_priors), grading.costs)
    grade, operating_point = int(least_cost_grade(probabilities, costs)), None
    if grading.rule == "sensitivity":
        operating_point = OperatingPoint.of(calibration.abnormal, grading.sensitivity)
        grade = max(grade, 1) if p_abnormal >= operating_point.threshold else 0
    low, high = calibration.interval(probabilities, grade, grading.coverage)

    flags = list(scan.flags) if manifest.beats_chance else [Code.CHANCE_MODEL(), *scan.flags]
    why_no_z = match.why_no_z
    if unlike := out_of_distribution(scan, profile.training_range, profile.gain):
        flags.append(unlike)
        why_no_z = "No z-scores: the scan is unlike the model's normals."
    result = ungraded_result(scan, manifest)
    if not why_no_z:
        result = _against_norms(result, scan, profile.norms)
    if _is_borderline(grade, p_abnormal, grading):
        flags.append(Code.BORDERLINE(value=p_abnormal))
    # Readers' thresholds are fitted to the joined score, and may suit neither part alone.
    elif not profile.thresholds and _is_contested(grade, evidence, calibration):
        flags.append(Code.PARTS_DISAGREE())
    elif (low, high) == (0, len(probabilities) - 1):
        flags.append(Code.WIDE_INTERVAL())
    if profile.norms.gives_findings and result.uptake and contradicts(result.uptake, grade):
        finding = "every region is normal" if grade else "a region is reduced"
        flags.append(Code.FINDINGS_DISAGREE(grade=manifest.scale[grade], finding=finding))
    notes = [
        *scan.notes,
        *technique_notes(scan.technique),
        match.note,
        why_no_z or profile.norms.note(scan.age),
        manifest.interval_note(calibration),
        str(operating_point or ""),
    ]
    return replace(
        with_flags(result, flags),
        status="review" if flags else "graded",
        grade=grade,
        grade_name=manifest.scale[grade],
        probabilities=probabilities.tolist(),
        p_abnormal=p_abnormal,
        severity=float(expected_grade(probabilities)),
        grade_low=low,
        grade_high=high,
        site=profile.site,
        training_mix=[round(prior, 4) for prior in calibration.class_priors],
        notes=" ".join(filter(None, notes)),
    )


def _against_norms(result: ScanResult, scan: Scan, norms: Norms) -> ScanResult:
    """Add the z-scores and the findings, if the camera has enough normals."""
    if not (expected := norms.expected(scan.age, scan.sex)):
        return result
    result = replace(result, z=norms.z_scores(scan.sbr, scan.age, scan.sex))
    percent = percent_of_expected(result, expected)
    return replace(result, uptake=uptake_levels(result, expected), percent_of_expected=percent)


def ungraded_result(scan: Scan | Refusal, manifest: Manifest) -> ScanResult:
    """Give a scan's measurements, or its refusal, under the model's name."""
    return replace(
        measured_result(scan),
        notes=manifest.chance_warning,
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
        scale=manifest.scale,
    )


def _is_borderline(grade: int, p_abnormal: float, grading: Grading) -> bool:
    if grade == 0:
        return p_abnormal > grading.review_normal_above
    return p_abnormal < grading.review_abnormal_below


def _is_contested(grade: int, evidence: Evidence, calibration: Calibration | Thresholds) -> bool:
    """Whether the network or the ratios, taken alone, would call it the other way."""
    if evidence.ratios is None:
        return False
    abnormal = 1 - calibration.probabilities(np.stack([evidence.network, evidence.ratios]))[:, 0]
    return bool(abnormal.min() < _CONTESTS_ABNORMAL if grade else abnormal.max() > _CONTESTS_NORMAL)
