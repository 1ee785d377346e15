"""`spectgrade compare`."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from spectgrade.cohort.cohort import patient_numbers
from spectgrade.cohort.feature_table import read_feature_table
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.comparison.material import Material, folds_by_repeat, six_ratios
from spectgrade.comparison.plan import Classical, Plan, load_plan
from spectgrade.comparison.standings import METRICS, Outcomes, Standings, fold_amae, rank_methods
from spectgrade.comparison.task import Task, run_task
from spectgrade.config import Config, Preprocessing
from spectgrade.errors import SpectgradeError
from spectgrade.networks.device import device_here
from spectgrade.reports.comparison_figure import draw_overlaid_rocs
from spectgrade.reports.figures import render
from spectgrade.reports.pages import data_uri, write_page
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, distinct_stems, fingerprint, with_nulls, write_json
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, silent
from spectgrade.training.fitting import fitting_cost
from spectgrade.training.samples import Samples
from spectgrade.workflows.earlier_runs import config_of, method_of, unfinished_release

log = logging.getLogger(__name__)

_CLASSICAL_COST = Cost(seconds=0.5, long=True)
_FILES = ("results.csv", "tasks.csv", "pairs.csv", "report.html")
_RESULT_COLUMNS = (
    "method",
    *(name + suffix for name in METRICS for suffix in ("", "_low", "_high")),
    *("mean_rank", "p_against_lowest", "verdict", "seconds_per_task", "reason", "data"),
)


class ComparisonSummary(TypedDict):
    results: list[dict[str, Any]]
    """A method that failed has only `method`, `verdict` and `reason`."""
    conclusion: str
    simulated: bool
    n_refused: int


def compare(
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: Progress = silent,
) -> ComparisonSummary:
    """Run methods on the same folds, and report which differences are more than noise.

    Returns the `results` as in results.csv, a `conclusion` in words, `simulated` and `n_refused`.
    The same call on an unfinished `out` runs only the tasks that are missing or failed.

    Args:
        data: A folder of labelled scans, or a CSV of features with the label last.
        config: A comparison preset or TOML file: "quick" for scans and "classical" for a table.
        settings: Changes such as `{"comparison.repeats": 3}`. Other keys go to every network.
        scheduler: The address of a Dask scheduler, to run the tasks there.
        jobs: How many processes to use on this machine. By default, as many as help.

    >>> brief = {"comparison.folds": 2}
    >>> summary = spectgrade.compare("scans", "comparison", settings=brief, jobs=1)
    >>> summary["results"][0]["verdict"]
    'lowest'
    """
    is_table = Path(data).is_file()
    plan = load_plan(config or ("classical" if is_table else "quick"), settings or {})
    release = "" if overwrite else unfinished_release(out, "compare")
    for name, method in plan.methods.items():
        plan.methods[name] = config_of(release, method) if isinstance(method, Config) else method
    runner = Runner.checked(scheduler, jobs)
    own_device = device_here(device, runs_elsewhere=bool(scheduler))
    owned, inputs = (*_FILES, "tasks"), (data, labels, config)
    with OutputFolder(out, "compare", owned, overwrite=overwrite, inputs=inputs) as folder:
        if is_table:
            material = _from_table(Path(data), scale, plan)
        else:
            source = LabelledFolder.open(data, labels, scale, convention, runner=runner.here)
            material = _from_scans(source, plan, method_of(release, Preprocessing()), progress)
        splits = folds_by_repeat(material, plan.design)
        tasks = [
            Task(name, method, repeat, fold, fold_of == fold, plan.design.seed, device)
            for name, method in plan.methods.items()
            for repeat, fold_of in enumerate(splits)
            for fold in range(fold_of.max() + 1)
        ]
        stems = distinct_stems(list(plan.methods))
        files = [*_FILES, *(_task_file(task, stems) for task in tasks)]
        folder.begin(_call(material, splits, plan), files)

        costs = [
            fitting_cost(material.samples[method.preprocessing], method, own_device)
            for method in plan.methods.values()
            if isinstance(method, Config)
        ]
        cost = max([_CLASSICAL_COST, *costs], key=lambda one: one.memory)
        outcomes = _run(tasks, material, folder.path, stems, runner, cost, progress)
        standings = rank_methods(
            outcomes, material, plan.design.seed, by_site=plan.design.split == "site"
        )
        _write(folder.path, standings, outcomes, material, plan)
        if all("error" not in outcome for _, outcome in outcomes):
            folder.finish()
    return {
        "results": with_nulls(standings.rows),
        "conclusion": standings.conclusion,
        "simulated": material.simulated,
        "n_refused": material.refused,
    }


def _call(material: Material, splits: list[np.ndarray], plan: Plan) -> list[Any]:
    methods = {name: method.model_dump(mode="json") for name, method in plan.methods.items()}
    content = [fingerprint(material.features.tobytes()), material.ranks, material.patients, splits]
    return [with_nulls(content), plan.design.model_dump(), methods]


def _task_file(task: Task, stems: Mapping[str, str]) -> str:
    return f"tasks/{stems[task.name]}.repeat-{task.repeat + 1}.fold-{task.fold + 1}.json"


def _from_table(path: Path, scale: str | Sequence[str] | None, plan: Plan) -> Material:
    for name, method in plan.methods.items():
        if not isinstance(method, Classical):
            raise SpectgradeError(f"The method '{name}' needs scans. Try --config classical.")
    table = read_feature_table(path, scale)
    patients = patient_numbers(table.patients) if table.patients else np.arange(len(table.ranks))
    counts = np.array([len(set(patients[table.ranks == rank])) for rank in range(len(table.scale))])
    if counts.min() < plan.design.folds:
        raise SpectgradeError(
            f"{path}: the label {table.scale.names[counts.argmin()]} has {counts.min()} "
            f"{'patients' if table.patients else 'rows'}, and "
            f"{plan.design.folds} folds need as many. Merge it, or lower comparison.folds."
        )
    return Material(table.scale, table.ranks, patients, table.features)


def _from_scans(
    source: LabelledFolder, plan: Plan, usual: Preprocessing, progress: Progress
) -> Material:
    """Without a network in the plan, the scans are measured by the `usual` method."""
    networks = [method for method in plan.methods.values() if isinstance(method, Config)]
    first, *others = dict.fromkeys([method.preprocessing for method in networks] or [usual])
    cohort = source.load_usable(first, plan.design.folds, progress)
    samples = {first: Samples.of(cohort)}
    for settings in others:
        crops = Samples.of(source.load(cohort, settings, progress)).crops
        samples[settings] = replace(samples[first], crops=crops)
    return Material(
        cohort.scale,
        cohort.ranks,
        cohort.patients,
        six_ratios(cohort),
        [label.site for label in cohort.labels],
        samples,
        cohort.simulated,
        cohort.n_refused,
    )


def _run(
    tasks: Sequence[Task],
    material: Material,
    folder: Path,
    stems: Mapping[str, str],
    runner: Runner,
    cost: Cost,
    progress: Progress,
) -> Outcomes:
    def path(task: Task) -> Path:
        return folder / _task_file(task, stems)

    done = {
        path(task): json.loads(path(task).read_bytes()) for task in tasks if path(task).exists()
    }
    no_sides = np.zeros(len(material.ranks), bool)
    table = Samples(
        material.features, no_sides, material.ranks, material.patients, len(material.scale)
    )
    waiting = [task for task in tasks if path(task) not in done]
    job = partial(run_task, table=table, scans=material.samples)
    progress("Running tasks", len(done), len(tasks))
    for index, outcome in runner.as_finished(job, waiting, cost):
        task = waiting[index]
        if "error" in outcome:
            log.warning("%s, fold %d, failed: %s", task.name, task.fold + 1, outcome["error"])
        else:
            write_json(path(task), outcome)
        done[path(task)] = outcome
        progress("Running tasks", len(done), len(tasks))
    return [(task, done[path(task)]) for task in tasks]


def _write(
    folder: Path, standings: Standings, outcomes: Outcomes, material: Material, plan: Plan
) -> None:
    origin = {"data": "simulated" if material.simulated else "user data"}
    write_csv(folder / "results.csv", _RESULT_COLUMNS, (row | origin for row in standings.rows))
    pair_columns = ("method", "other", "lead", "p", "p_adjusted", "data")
    write_csv(folder / "pairs.csv", pair_columns, (pair | origin for pair in standings.pairs))
    write_csv(
        folder / "tasks.csv",
        ("method", "repeat", "fold", "amae", "seconds", "chosen", "error", "data"),
        (
            {"method": task.name, "repeat": task.repeat + 1, "fold": task.fold + 1}
            | {"amae": None if "error" in outcome else fold_amae(task, outcome, material)}
            | {**outcome, **origin}
            for task, outcome in outcomes
        ),
    )
    roc = None
    if standings.curves:
        figure = draw_overlaid_rocs(standings.curves, material.scale.names)
        roc = data_uri(render(figure, "svg"), "image/svg+xml")
    folds = 1 + max(task.fold for task, _ in outcomes)
    content = {"material": material, "design": plan.design, "folds": folds, "roc": roc}
    write_page(folder / "report.html", "comparison.html", standings=standings, **content)
