"""From the networks' output to a result."""

import numpy as np

from spectgrade.config import Grading
from spectgrade.errors import ScanError
from spectgrade.measurement.quantities import derived_ratios
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.calibration import Calibration
from spectgrade.model.familiarity import unfamiliarity
from spectgrade.model.manifest import Manifest
from spectgrade.model.results import ScanResult
from spectgrade.ordinal.decision import decision_costs, grade_interval, least_cost_grade
from spectgrade.ordinal.roc import expected_grade


def refused_result(refusal: Refusal, manifest: Manifest) -> ScanResult:
    return ScanResult(
        scan=refusal.name,
        status="refused",
        reason=refusal.reason,
        notes=manifest.chance_warning,
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
        scale=manifest.scale,
        identity=refusal.identity,
    )


def grade_from_scores(
    scan: Scan, log_q: np.ndarray, calibration: Calibration, manifest: Manifest
) -> ScanResult:
    probabilities = calibration.probabilities(log_q)
    if not np.isfinite(probabilities).all():
        raise ScanError("The scan's values are beyond what the model can take. Check the export.")
    grading = manifest.config.grading
    costs = decision_costs(grading.rule, np.array(calibration.shares), grading.costs)
    grade = int(least_cost_grade(probabilities, costs))
    low, high = grade_interval(probabilities, np.array(calibration.floors), grade, grading.coverage)
    p_abnormal = float(probabilities[1:].sum())
    unlike = unfamiliarity(scan, manifest.familiar)
    reasons = list(filter(None, [manifest.chance_warning, *scan.cautions, unlike]))
    if _call_in_doubt(grade, p_abnormal, grading):
        reasons.append(
            f"Normal or abnormal is in doubt (abnormal: {p_abnormal:.0%}). Read the scan by eye."
        )
    elif (low, high) == (0, len(probabilities) - 1):
        reasons.append("The interval spans the whole scale. Read the scan by eye.")
    z_note = (
        "No z-scores: the scan is unlike the model's normals."
        if unlike
        else manifest.norms.note(scan.age)
    )
    return ScanResult(
        scan=scan.name,
        status="review" if reasons else "graded",
        grade=grade,
        grade_name=manifest.scale[grade],
        probabilities=probabilities.tolist(),
        p_abnormal=p_abnormal,
        severity=float(expected_grade(probabilities)),
        grade_low=low,
        grade_high=high,
        sbr=scan.sbr,
        ratios=derived_ratios(scan.sbr) | scan.other_sbr,
        z={} if unlike else manifest.norms.z_scores(scan.sbr, scan.age),
        age=scan.age,
        notes=" ".join(filter(None, [*scan.notes, z_note, manifest.interval_note])),
        alignment="automatic" if scan.moved else "as given",
        reason=" ".join(reasons),
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
        scale=manifest.scale,
        identity=scan.identity,
        pose=scan.pose.tolist(),
    )


def _call_in_doubt(grade: int, p_abnormal: float, grading: Grading) -> bool:
    if grade == 0:
        return p_abnormal > grading.review_normal_above
    return p_abnormal < grading.review_abnormal_below
