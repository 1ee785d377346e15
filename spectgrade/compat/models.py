"""The manifests of earlier formats, and the bundled models of earlier releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spectgrade.decimals import parse_number
from spectgrade.tables.columns import read_table

EARLIER_BUNDLED = {"builtin-1": Path(__file__).with_name("builtin-1")}


def upgrade_manifest(stored: dict[str, Any], folder: Path, settings: Mapping[str, Any]) -> None:
    """Add what an earlier model.json lacks. Only in memory, so that it keeps its fingerprint."""
    if stored["format_version"] < 3:
        stored["config"]["ratios"] = {"weight": 0.0}
        stored["config"]["augmentation"]["bend_mm"] = 0.0
    if stored["format_version"] > 1:
        return
    stored["config"]["preprocessing"] |= {"reference": "cerebrum", "regions": "fixed"}
    if settings.get("grading.rule") == "sensitivity":
        stored["calibration"]["abnormal"] = _out_of_fold_abnormal(folder / "evaluation")


def _out_of_fold_abnormal(evaluation: Path) -> list[float]:
    """Read each abnormal patient's first `p_abnormal`, which format 1 has only in these tables."""
    grades, folds = evaluation / "grades.csv", evaluation / "folds.csv"
    if not (grades.is_file() and folds.is_file()):
        return []
    scored = read_table(grades, {"scan": ["scan"], "p": ["p_abnormal"]}, {})
    p_abnormal = {row.cells["scan"]: parse_number(row.cells["p"]) for row in scored}
    by_patient: dict[str, float] = {}
    for row in read_table(folds, {name: [name] for name in ("scan", "grade", "patient")}, {}):
        if parse_number(row.cells["grade"]) > 0:
            by_patient.setdefault(row.cells["patient"], p_abnormal.get(row.cells["scan"], 0))
    return sorted(by_patient.values())
