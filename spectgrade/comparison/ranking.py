"""From the tasks' results to a ranking that says what is and is not noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from spectgrade.comparison.dataset import Dataset
from spectgrade.comparison.task import Task
from spectgrade.evaluation.bootstrap import Cases, limits, replicates
from spectgrade.evaluation.significance import corrected_t_test, holm
from spectgrade.ordinal.metrics import ordinal_metrics
from spectgrade.ordinal.roc import RocCurve, roc_curve

Outcomes = Sequence[tuple[Task, Mapping[str, Any]]]

METRICS = ("amae", "mmae", "mae", "accuracy", "kappa_quadratic", "auc_abnormal")
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Ranking:
    rows: list[dict[str, Any]]
    """One per method, the lowest AMAE first and those with a failed task last."""
    pairs: list[dict[str, Any]]
    curves: dict[str, list[RocCurve]]
    """For each method, one per cut of the scale."""

    @property
    def conclusion(self) -> str:
        ranked = [row for row in self.rows if row["verdict"] != "failed"]
        if not ranked:
            return "No method finished."
        text = f"{ranked[0]['method']} has the lowest AMAE, {ranked[0]['amae']:.3f}."
        for verdict, sentence in (
            (
                "within noise",
                " Its lead over {} is within noise: these data do not show it is better.",
            ),
            ("worse", " It is better than {} beyond noise."),
        ):
            if names := [row["method"] for row in ranked if row["verdict"] == verdict]:
                text += sentence.format("; ".join(names))
        return text


def rank_methods(
    outcomes: Outcomes, dataset: Dataset, seed: int, *, by_site: bool = False
) -> Ranking:
    by_method: dict[str, list[tuple[Task, Mapping[str, Any]]]] = {}
    for task, outcome in outcomes:
        by_method.setdefault(task.name, []).append((task, outcome))
    rows, failed, curves, by_fold = [], [], {}, {}
    for name, results in by_method.items():
        if errors := [outcome["error"] for _, outcome in results if "error" in outcome]:
            reason = f"{len(errors)} of {len(results)} tasks failed. {errors[0]}"
            failed.append({"method": name, "verdict": "failed", "reason": reason})
            continue
        cases = _pooled(results, dataset)
        seconds = np.mean([outcome["seconds"] for _, outcome in results])
        rows.append({"method": name, **_with_intervals(cases, seed), "seconds_per_task": seconds})
        curves[name] = [_curve(cases, cut) for cut in range(len(dataset.scale) - 1)]
        by_fold[name] = np.array([fold_amae(task, outcome, dataset) for task, outcome in results])
    if by_site:  # Every repeat holds out the same scans, so it is no new evidence.
        folds = 1 + max(task.fold for task, _ in outcomes)
        by_fold = {name: errors.reshape(-1, folds).mean(axis=0) for name, errors in by_fold.items()}
    rows.sort(key=lambda row: row["amae"])
    names = [row["method"] for row in rows]
    share = np.mean([task.held_out.mean() for task, _ in outcomes])
    pairs = _paired_tests(names, by_fold, float(share / (1 - share)))
    if rows:
        mean_ranks = stats.rankdata([by_fold[name] for name in names], axis=0).mean(axis=1)
        against_best = [None, *(pair["p_adjusted"] for pair in pairs)]
        for row, mean_rank, p in zip(rows, mean_ranks, against_best, strict=False):
            verdict = "lowest" if p is None else "worse" if p < _SIGNIFICANCE else "within noise"
            row.update(mean_rank=mean_rank, p_against_lowest=p, verdict=verdict)
    return Ranking(rows + failed, pairs, {name: curves[name] for name in names})


def fold_amae(task: Task, outcome: Mapping[str, Any], dataset: Dataset) -> float:
    true = dataset.ranks[task.held_out]
    return ordinal_metrics(true, outcome["grades"], n_grades=len(dataset.scale))["amae"]


def _pooled(results: Outcomes, dataset: Dataset) -> Cases:
    """Pool all folds and repeats. A patient's repeats stay together in the bootstrap."""
    rows = np.concatenate([np.flatnonzero(task.held_out) for task, _ in results])
    grades, severity = (
        np.concatenate([outcome[key] for _, outcome in results]) for key in ("grades", "severity")
    )
    return Cases(dataset.scale, dataset.ranks[rows], grades, None, dataset.patients[rows], severity)


def _curve(cases: Cases, cut: int) -> RocCurve:
    assert cases.severity is not None
    return roc_curve(cases.true > cut, cases.severity)


def _with_intervals(cases: Cases, seed: int) -> dict[str, float]:
    def measure(some: Cases) -> list[float]:
        scores = ordinal_metrics(some.true, some.predicted, n_grades=len(some.scale))
        metrics: dict[str, Any] = {**scores, "auc_abnormal": _curve(some, 0).auc}
        return [metrics[name] for name in METRICS]

    spans = limits([measure(some) for some in replicates(cases, np.random.default_rng(seed))])
    return {
        name + suffix: float(number)
        for name, value, span in zip(METRICS, measure(cases), spans, strict=True)
        for suffix, number in zip(("", "_low", "_high"), (value, *span), strict=True)
    }


def _paired_tests(
    names: Sequence[str], by_fold: Mapping[str, np.ndarray], test_to_train: float
) -> list[dict[str, Any]]:
    """Test every pair, since the best was not named in advance. Its pairs come first."""
    pairs = list(combinations(names, 2))
    differences = [by_fold[second] - by_fold[first] for first, second in pairs]
    p_values = np.array([corrected_t_test(one, test_to_train) for one in differences])
    return [
        {"method": first, "other": second, "lead": lead.mean(), "p": p, "p_adjusted": adjusted}
        for (first, second), lead, p, adjusted in zip(
            pairs, differences, p_values, holm(p_values), strict=True
        )
    ]
