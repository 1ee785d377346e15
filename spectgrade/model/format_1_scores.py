"""A format-1 model keeps its out-of-fold probabilities only in its evaluation."""

from pathlib import Path

import numpy as np

from spectgrade.decimals import parse_number
from spectgrade.model.manifest import Manifest
from spectgrade.model.operating_point import of_abnormal_patients
from spectgrade.storage.tables import read_table


def with_out_of_fold_scores(manifest: Manifest, folder: Path) -> Manifest:
    grades, folds = (folder / "evaluation" / name for name in ("grades.csv", "folds.csv"))
    if not (grades.is_file() and folds.is_file()):
        return manifest
    scored = read_table(grades, {"scan": ["scan"], "p": ["p_abnormal"]}, {})
    p_abnormal = {row.cells["scan"]: parse_number(row.cells["p"]) for row in scored}
    rows = read_table(folds, {name: [name] for name in ("scan", "grade", "patient")}, {})
    abnormal = of_abnormal_patients(
        np.array([p_abnormal.get(row.cells["scan"], 0) for row in rows]),
        np.array([parse_number(row.cells["grade"]) for row in rows]),
        np.array([row.cells["patient"] for row in rows]),
    )
    calibration = manifest.calibration.model_copy(update={"abnormal": abnormal})
    return manifest.model_copy(update={"calibration": calibration})
