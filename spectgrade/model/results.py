"""The result for one scan, and its row in grades.csv."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.imaging.regions import striatal_regions
from spectgrade.model.calibration import Calibration
from spectgrade.model.familiarity import unfamiliarity
from spectgrade.model.manifest import Manifest
from spectgrade.ordinal.decision import grade_interval, least_amae_grade
from spectgrade.ordinal.roc import expected_grade
from spectgrade.storage.csv_output import write_csv


@dataclass(frozen=True, kw_only=True)
class ScanResult:
    """One row of grades.csv. A refused scan has only a reason.

    `probabilities` holds `p_0`, `p_1`, ..., and `sbr` has keys like "putamen_left".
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
    alignment: Literal["as given", "automatic"] | None = None
    reason: str = ""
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
    grade = int(least_amae_grade(probabilities, np.array(calibration.shares)))
    low, high = grade_interval(probabilities, np.array(calibration.floors), grade)
    p_abnormal = float(probabilities[1:].sum())
    reasons = [*scan.cautions, *filter(None, [unfamiliarity(scan, manifest.familiar)])]
    if (p_abnormal if grade == 0 else 1 - p_abnormal) > manifest.config.grading.review_doubt:
        reasons.append(
            f"Normal or abnormal is in doubt (abnormal: {p_abnormal:.0%}). Read the scan by eye."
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
        *("alignment", "reason", "model", "trained_on"),
    ]
    rows = (
        asdict(result)
        | {f"p_{rank}": p for rank, p in enumerate(result.probabilities)}
        | {f"sbr_{region}": sbr for region, sbr in result.sbr.items()}
        for result in results
    )
    write_csv(path, columns, rows)
