"""What each command prints when it is done."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import echo

from spectgrade.reports import wording

if TYPE_CHECKING:
    from spectgrade.model.results import ScanResult

_REFUSALS_SHOWN = 10


def show(text: str) -> None:
    echo(text.encode(errors="backslashreplace").decode())


def show_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    show(f"Scored {wording.what_was_scored(metrics)}. In brackets: 95% intervals.")
    intervals = metrics["intervals"]
    for key, (name, _) in wording.HEADLINES.items():
        show(f"  {name:<20}{wording.with_interval(metrics[key], intervals[key])}")
    for name, auc, limits in zip(
        metrics["scale"], metrics["auc_per_class"], intervals["auc_per_class"], strict=True
    ):
        if auc is not None:
            show(f"  {f'AUC, {name} ':<20}{wording.with_interval(auc, limits)}")
    if metrics["n_refused"] or metrics["n_unmatched"] or metrics["n_synthetic"]:
        show(
            f"Not scored: {metrics['n_refused']} refused, {metrics['n_unmatched']} unmatched, "
            f"{metrics['n_synthetic']} synthetic."
        )
    for notice in wording.simulation_notices(metrics):
        show(notice)
    show(f"Report: {folder / 'report.html'}")


def show_grades(results: Sequence["ScanResult"], folder: Path) -> None:
    statuses = Counter(result.status for result in results)
    graded, review, refused = (statuses[name] for name in ("graded", "review", "refused"))
    show(f"{graded} graded, {review} to review, {refused} refused.")
    grades = Counter((result.grade, result.grade_name) for result in results if result.grade_name)
    for (_, name), count in sorted(grades.items()):
        show(f"  {name:<12} {count}")
    for result in [result for result in results if result.status == "refused"][:_REFUSALS_SHOWN]:
        show(f"Refused {result.scan}: {result.reason}")
    if results[0].trained_on == "simulated":
        show(wording.SIMULATED_MODEL)
    show(f"Grades: {folder / 'grades.csv'}")


def show_resampling(counts: Mapping[str, Any], folder: Path) -> None:
    for name, real, made in zip(
        counts["scale"], counts["n_per_class"], counts["n_synthetic_per_class"], strict=True
    ):
        show(f"  {name:<12} {real} scans + {made} synthetic")
    show(f"Synthetic scans, labels.csv and graph.png: {folder}")
