"""The result for one scan, and its row in grades.csv."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.imaging.quantities import RATIO_NAMES, derived_ratios
from spectgrade.imaging.regions import SIDES, striatal_regions
from spectgrade.model.calibration import Calibration
from spectgrade.model.familiarity import unfamiliarity
from spectgrade.model.manifest import Manifest
from spectgrade.ordinal.decision import decision_costs, grade_interval, least_cost_grade
from spectgrade.ordinal.roc import expected_grade
from spectgrade.storage.csv_output import write_csv


@dataclass(frozen=True, kw_only=True)
class ScanResult:
    """One row of grades.csv. A refused scan has only a reason.

    `probabilities` holds `p_0`, `p_1`, ...; `sbr` and `z` have keys like "putamen_left"; and
    `ratios` has keys like "putamen_to_caudate_left" and "asymmetry_putamen".
    """

    scan: str
    status: Literal["graded", "review", "refused"]
    grade: int | None = None
    grade_name: str | None = None
    probabilities: list[float] = field(default_factory=list)
    p_abnormal: float | None = None
    severity: float | None = None
    grade_low: int | None = None
    grade_high: int | None = None
    sbr: dict[str, float] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)
    z: dict[str, float] = field(default_factory=dict)
    age: float | None = None
    alignment: Literal["as given", "automatic"] | None = None
    reason: str = ""
    notes: str = ""
    model: str
    trained_on: str


def refused(name: str, reason: str, manifest: Manifest) -> ScanResult:
    return ScanResult(
        scan=name,
        status="refused",
        reason=reason,
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
    )


def judged(
    name: str, scan: PreparedScan, log_q: np.ndarray, calibration: Calibration, manifest: Manifest
) -> ScanResult:
    probabilities = calibration.probabilities(log_q)
    grading = manifest.config.grading
    costs = decision_costs(grading.rule, np.array(calibration.shares), grading.costs)
    grade = int(least_cost_grade(probabilities, costs))
    low, high = grade_interval(probabilities, np.array(calibration.floors), grade, grading.coverage)
    p_abnormal = float(probabilities[1:].sum())
    unlike = unfamiliarity(scan, manifest.familiar)
    reasons = list(filter(None, [*scan.cautions, unlike]))
    if (
        p_abnormal < grading.review_abnormal_below
        if grade
        else p_abnormal > grading.review_normal_above
    ):
        reasons.append(
            f"Normal or abnormal is in doubt (abnormal: {p_abnormal:.0%}). Read the scan by eye."
        )
    z_note = (
        "No z-scores: the scan is unlike the model's normals."
        if unlike
        else manifest.norms.note(scan.age)
    )
    return ScanResult(
        scan=name,
        status="review" if reasons else "graded",
        grade=grade,
        grade_name=manifest.scale[grade],
        probabilities=probabilities.tolist(),
        p_abnormal=p_abnormal,
        severity=float(expected_grade(probabilities)),
        grade_low=low,
        grade_high=high,
        sbr=scan.sbr,
        ratios=derived_ratios(scan.sbr),
        z={} if unlike else manifest.norms.z_scores(scan.sbr, scan.age),
        age=scan.age,
        notes=f"{z_note} {manifest.interval_note}".strip(),
        alignment="automatic" if scan.moved else "as given",
        reason=" ".join(reasons),
        model=manifest.fingerprint,
        trained_on=manifest.trained_on,
    )


def write_grades(path: Path, results: Iterable[ScanResult], n_grades: int) -> None:
    columns = [
        *("scan", "status", "grade", "grade_name"),
        *(f"p_{rank}" for rank in range(n_grades)),
        *("p_abnormal", "severity", "grade_low", "grade_high"),
        *(f"sbr_{region}" for region in striatal_regions()),
        *RATIO_NAMES,
        *(f"z_{name}" for name in [*striatal_regions(), *RATIO_NAMES] if name.endswith(SIDES)),
        *("age", "alignment", "reason", "notes", "model", "trained_on"),
    ]
    rows = (
        asdict(result)
        | {f"p_{rank}": p for rank, p in enumerate(result.probabilities)}
        | {f"sbr_{region}": sbr for region, sbr in result.sbr.items()}
        | result.ratios
        | {f"z_{name}": z for name, z in result.z.items()}
        for result in results
    )
    write_csv(path, columns, rows)
