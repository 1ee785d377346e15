"""From the networks' output to a result."""

from dataclasses import replace

import numpy as np

from spectgrade.config import Grading
from spectgrade.errors import ScanError
from spectgrade.measurement.quantities import derived_ratios
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.familiarity import unfamiliarity
from spectgrade.model.manifest import Manifest
from spectgrade.model.operating_point import OperatingPoint
from spectgrade.model.profiles import Footing
from spectgrade.model.results import ScanResult
from spectgrade.ordinal.decision import decision_costs, least_cost_grade
from spectgrade.ordinal.roc import expected_grade


def measured_result(scan: Scan | Refusal) -> ScanResult:
    """All that needs no model."""
    if isinstance(scan, Refusal):
        return ScanResult(
            scan=scan.name,
            status="refused",
            reason=scan.reason,
            model="",
            trained_on="",
            identity=scan.identity,
        )
    return ScanResult(
        scan=scan.name,
        status="review" if scan.cautions else "measured",
        sbr=scan.sbr,
        ratios=derived_ratios(scan.sbr) | scan.other_sbr,
        age=scan.age,
        alignment="automatic" if scan.moved else "as given",
        reason=" ".join(scan.cautions),
        notes=" ".join(scan.notes),
        model="",
        trained_on="",
        identity=scan.identity,
        pose=scan.pose.tolist(),
    )


def refused_result(refusal: Refusal, manifest: Manifest) -> ScanResult:
    return replace(
        measured_result(refusal),
        notes=manifest.chance_warning,
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
        scale=manifest.scale,
    )


def grade_from_scores(
    scan: Scan, log_q: np.ndarray, footing: Footing, manifest: Manifest
) -> ScanResult:
    profile, calibration = footing.profile, footing.calibration
    probabilities = calibration.probabilities(log_q)
    if not np.isfinite(probabilities).all():
        raise ScanError("The scan's values are beyond what the model can take. Check the export.")
    grading = manifest.config.grading
    costs = decision_costs(grading.rule, np.array(calibration.shares), grading.costs)
    grade, point = int(least_cost_grade(probabilities, costs)), None
    p_abnormal = float(probabilities[1:].sum())
    if grading.rule == "sensitivity":
        point = OperatingPoint.of(calibration.abnormal, grading.sensitivity)
        grade = max(grade, 1) if p_abnormal >= point.threshold else 0
    low, high = calibration.interval(probabilities, grade, grading.coverage)
    unlike = unfamiliarity(scan, profile.familiar, profile.gain)
    reasons = list(filter(None, [manifest.chance_warning, *scan.cautions, unlike]))
    if _call_in_doubt(grade, p_abnormal, grading):
        reasons.append(
            f"Normal or abnormal is in doubt (abnormal: {p_abnormal:.0%}). Read the scan by eye."
        )
    elif (low, high) == (0, len(probabilities) - 1):
        reasons.append("The interval spans the whole scale. Read the scan by eye.")
    why_no_z = (
        "No z-scores: the scan is unlike the model's normals." if unlike else footing.why_no_z
    )
    z_note = why_no_z or profile.norms.note(scan.age)
    notes = [
        *scan.notes,
        footing.note,
        z_note,
        manifest.interval_note(calibration),
        str(point or ""),
    ]
    return replace(
        measured_result(scan),
        status="review" if reasons else "graded",
        grade=grade,
        grade_name=manifest.scale[grade],
        probabilities=probabilities.tolist(),
        p_abnormal=p_abnormal,
        severity=float(expected_grade(probabilities)),
        grade_low=low,
        grade_high=high,
        z={} if why_no_z else profile.norms.z_scores(scan.sbr, scan.age),
        site=profile.site,
        training_mix=[round(share, 4) for share in calibration.shares],
        notes=" ".join(filter(None, notes)),
        reason=" ".join(reasons),
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
        scale=manifest.scale,
    )


def _call_in_doubt(grade: int, p_abnormal: float, grading: Grading) -> bool:
    if grade == 0:
        return p_abnormal > grading.review_normal_above
    return p_abnormal < grading.review_abnormal_below
