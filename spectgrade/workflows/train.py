"""`spectgrade train`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from spectgrade.cohort.folds import assign_folds
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.cohort.steering import Steering
from spectgrade.config_files import load_config
from spectgrade.evaluation.metrics_file import Metrics
from spectgrade.model.manifest import CARD_NAME, MANIFEST_NAME, write_manifest
from spectgrade.networks.device import device_here
from spectgrade.ordinal.frontier import frontier_distribution
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.running.runner import Runner
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, silent
from spectgrade.training.cross_validation import CrossValidation
from spectgrade.workflows import earlier_runs
from spectgrade.workflows.training_report import REPORT_FILES, report_training

log = logging.getLogger(__name__)

_MODEL_FILES = (MANIFEST_NAME, CARD_NAME, "config.toml", "weights", "evaluation")


def train(
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    config: StrPath = "default",
    settings: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    alignment: str = "auto",
    nudges: StrPath | None = None,
    seed: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Metrics:
    """Train a model by cross-validation, write it to `out`, and return its out-of-fold metrics.

    The same call on an unfinished `out` keeps the folds that were finished.

    Args:
        data: A folder of scans, at any depth, with their labels.
        labels: The label table, if it is not in `data`.
        config: A preset's name or a TOML file.
        settings: Changes to the config, such as `{"training.epochs": 80}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.
        alignment, nudges: As for `grade`.
        seed: Replaces the config's `training.seed`.
        scheduler: The address of a Dask scheduler, to train the folds there.
        jobs: How many processes to use on this machine. By default, as many as help.

    >>> metrics = spectgrade.train("scans", "new-model", config="quick")
    >>> metrics["out_of_fold"], len(metrics["auc_per_class"])
    (True, 4)
    """
    if seed is not None:
        check_seed(seed)
        settings = {**(settings or {}), "training.seed": seed}
    recipe, runner = load_config(config, settings), Runner.checked(scheduler, jobs)
    own_device = device_here(device, runs_elsewhere=bool(scheduler))
    release = "" if overwrite else earlier_runs.unfinished_release(out, "train")
    recipe = earlier_runs.config_of(release, recipe)
    if from_format_1 := release == "0.1.0":
        recipe = earlier_runs.with_format_1_defaults(recipe, out)
    steering = Steering.read(alignment, nudges)
    source = LabelledFolder.open(data, labels, scale, convention, steering, runner.here)
    # Settings that only their users can judge are tried now, not after the scans are read.
    cost_matrix(recipe.grading.costs or None, len(source.scale))
    frontier_distribution(recipe.rebalancing.frontier, recipe.rebalancing.quantiles)
    inputs = [*source.paths, config]
    with OutputFolder(out, "train", _MODEL_FILES, overwrite=overwrite, inputs=inputs) as folder:
        folds = recipe.training.folds
        cohort = source.load_usable(recipe.preprocessing, folds, progress)
        fold_of = assign_folds(cohort.ranks, cohort.patients, folds, recipe.training.seed)
        run = CrossValidation(cohort, fold_of, recipe, folder.path, device)
        stored = recipe.model_dump(mode="json")
        files = [MANIFEST_NAME, "config.toml", *run.files(), *REPORT_FILES]
        called = earlier_runs.as_format_1_stored_it(recipe) if from_format_1 else stored
        folder.begin([cohort.fingerprint, cohort.scale.names, called], files)

        write_bytes(folder.path / "config.toml", tomli_w.dumps(stored).encode())
        run.train(runner, own_device, progress)
        manifest = run.manifest()
        notes = [
            manifest.interval_note(manifest.calibration),
            manifest.norms.shortage,
            manifest.chance_warning,
            *map(str, manifest.operating_points),
        ]
        for note in filter(None, notes):
            log.warning("%s", note)
        metrics = report_training(run, manifest)
        write_manifest(folder.path, manifest)
        folder.finish()
    return metrics
