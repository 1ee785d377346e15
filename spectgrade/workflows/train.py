"""`spectgrade train`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from spectgrade.cohort.alignment_options import BatchAlignmentOptions
from spectgrade.cohort.folds import assign_folds
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.compat.runs import EarlierRun
from spectgrade.config_files import Configs, as_list, load_config
from spectgrade.evaluation.summary import Metrics
from spectgrade.model.folder import MODEL_ENTRIES, model_files
from spectgrade.networks.device import device_here
from spectgrade.ordinal.graph import frontier_distribution
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.output_folder import OutputFolder
from spectgrade.running.runner import Runner
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, check_seed, silent
from spectgrade.training.cross_validation import CrossValidation
from spectgrade.training.report import REPORT_FILES, report_training
from spectgrade.training.sites import site_names

log = logging.getLogger(__name__)


def train(
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    config: Configs = "default",
    settings: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    alignment: str = "auto",
    nudges: StrPath | None = None,
    audit: bool = True,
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
        config: A preset's name or a TOML file, or a list of those in which later ones go on top.
        settings: Changes to the config, such as `{"training.epochs": 80}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.
        alignment, nudges: As for `grade`.
        audit: As for `adapt`, for each site.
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
    earlier = EarlierRun.find(out, "train", overwrite=overwrite)
    recipe = earlier.with_its_training(recipe)
    alignment_options = BatchAlignmentOptions.read(alignment, nudges)
    source = LabelledFolder.open(data, labels, scale, convention, alignment_options, runner.here)
    # Settings that only their users can judge are tried now, not after the scans are read.
    cost_matrix(recipe.grading.costs or None, len(source.scale))
    frontier_distribution(recipe.rebalancing.frontier, recipe.rebalancing.quantiles)
    owned, inputs = (*MODEL_ENTRIES, "evaluation"), [*source.paths, *as_list(config)]
    with OutputFolder(out, "train", owned, overwrite=overwrite, inputs=inputs) as folder:
        folds = recipe.training.folds
        cohort = source.load_usable(recipe.preprocessing, folds, progress)
        fold_of = assign_folds(cohort.ranks, cohort.patients, folds, recipe.training.seed)
        run = CrossValidation(cohort, fold_of, recipe, folder.path, device, audit=audit)
        sites = site_names(cohort).tolist()
        call = earlier.training_call(cohort.fingerprint, cohort.scale.names, recipe, sites)
        call += [] if audit else ["no audit"]
        folder.begin(call, [*model_files(folds), *run.curve_files(), *REPORT_FILES])

        model = run.train(runner, own_device, progress)
        manifest = model.manifest
        notes = [
            manifest.interval_note(manifest.calibration),
            manifest.norms.shortage,
            manifest.chance_warning,
            *map(str, manifest.operating_points()),
        ]
        for note in filter(None, notes):
            log.warning("%s", note)
        metrics = report_training(run, manifest)
        model.save(folder.path, overwrite=True)
        folder.finish()
    return metrics
