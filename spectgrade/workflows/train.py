"""`spectgrade train`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from spectgrade.cohort.dataset import Cohort
from spectgrade.cohort.folds import assign_folds
from spectgrade.cohort.loading import DataSet
from spectgrade.config import load_config
from spectgrade.evaluation.predictions import Prediction
from spectgrade.evaluation.summary import Evaluation
from spectgrade.model.manifest import MANIFEST_NAME, write_manifest
from spectgrade.model.results import ScanResult, write_grades
from spectgrade.networks.device import choose_device
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.reports.evaluation_files import write_evaluation
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, silent
from spectgrade.training.cross_validation import CrossValidation

_MODEL_FILES = (MANIFEST_NAME, "config.toml", "weights", "evaluation")


def train(
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    config: StrPath = "default",
    settings: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train a model by cross-validation, write it to `out`, and return its out-of-fold metrics.

    The same call on an unfinished `out` keeps the folds that were finished.

    Args:
        data: A folder of scans, at any depth, with their labels.
        labels: The label table, if it is not in `data`.
        config: A preset's name or a TOML file.
        settings: Changes to the config, such as `{"training.epochs": 80}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.
        seed: Replaces the config's `training.seed`.
    """
    if seed is not None:
        check_seed(seed)
        settings = {**(settings or {}), "training.seed": seed}
    recipe, chosen_device = load_config(config, settings), choose_device(device)
    source = DataSet.at(data, labels, scale, convention)
    folder = OutputFolder(Path(out), "train", _MODEL_FILES, overwrite)
    folder.check(inputs=[*source.paths, Path(config)])
    folds = recipe.training.folds
    cohort = source.usable(recipe.preprocessing, folds, progress)
    fold_of = assign_folds(cohort.ranks, cohort.patients, folds, recipe.training.seed)

    stored = recipe.model_dump(mode="json")
    folder.begin([cohort.fingerprint, cohort.scale.names, stored])
    write_bytes(folder.path / "config.toml", tomli_w.dumps(stored).encode())
    manifest, results = CrossValidation(cohort, fold_of, recipe).run(
        folder.path, chosen_device, progress
    )
    evaluation = _evaluate_out_of_fold(cohort, results, recipe.training.seed)
    write_evaluation(folder.path / "evaluation", evaluation)
    write_grades(folder.path / "evaluation/grades.csv", results, len(cohort.scale))
    write_csv(
        folder.path / "evaluation/folds.csv",
        ("scan", "grade", "patient", "fold"),
        (
            {"scan": file.name, "grade": label.rank, "patient": label.patient, "fold": fold + 1}
            for file, label, fold in zip(cohort.files, cohort.labels, fold_of, strict=True)
        ),
    )
    write_csv(
        folder.path / "evaluation/findings.csv",
        ("scan", "status", "reason"),
        map(asdict, cohort.findings),
    )
    write_manifest(folder.path, manifest)
    folder.finish()
    return evaluation.metrics()


def _evaluate_out_of_fold(cohort: Cohort, results: list[ScanResult], seed: int) -> Evaluation:
    pairs = [
        (
            Prediction(
                result.scan,
                result.grade,
                result.probabilities,
                result.status == "review",
                result.model,
                result.trained_on,
            ),
            label,
        )
        for result, label in zip(results, cohort.labels, strict=True)
    ]
    return Evaluation.of(
        pairs,
        cohort.scale,
        refused=[finding for finding in cohort.findings if finding.status == "refused"],
        left_out=[finding for finding in cohort.findings if finding.status == "skipped"],
        costs=cost_matrix(None, len(cohort.scale)),
        seed=seed,
        out_of_fold=True,
    )
