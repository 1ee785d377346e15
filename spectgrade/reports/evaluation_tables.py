"""An evaluation's figures as tables, and its method as a paragraph to copy."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spectgrade.evaluation import bootstrap
from spectgrade.evaluation.summary import Evaluation
from spectgrade.reports import wording
from spectgrade.storage.csv_output import write_csv
from spectgrade.version import __version__

_DIFFERENCE_COLUMNS = (
    *("first", "second", "metric", "difference", "low", "high", "p"),
    *("p_uncorrected", "test", "verdict", "data"),
)


def write_metric_tables(folder: Path, metrics: Mapping[str, Any]) -> None:
    data = {"data": "simulated" if wording.simulation_notices(metrics) else "user data"}
    rows = (
        {
            "grader": grader,
            "metric": name,
            "value": value,
            **dict(zip(("low", "high"), limits or (), strict=False)),
        }
        | data
        for grader, own in metrics["graders"].items()
        for name, value, limits in _flattened(own)
        if value is not None
    )
    write_csv(folder / "metrics.csv", ("grader", "metric", "value", "low", "high", "data"), rows)
    if len(metrics["graders"]) > 1:
        differences = (row | data for row in metrics["differences"])
        write_csv(folder / "differences.csv", _DIFFERENCE_COLUMNS, differences)


def _flattened(metrics: Mapping[str, Any]) -> Iterator[tuple[str, float | None, Any]]:
    intervals = dict(metrics["intervals"])
    for name, limits in intervals.pop("abnormal").items():
        yield "auc_abnormal" if name == "auc" else name, metrics["abnormal"][name], limits
    for name, limits in intervals.items():
        if isinstance(metrics[name], list):
            stem = name.replace("per_class", "grade").replace("per_cut", "above")
            for rank, (value, own) in enumerate(zip(metrics[name], limits, strict=True)):
                yield f"{stem}_{rank}", value, own
        else:
            yield name, metrics[name], limits


def methods_paragraph(evaluation: Evaluation) -> str:
    metrics, scale = evaluation.metrics(), evaluation.scale.names
    counts = ", ".join(f"{n} {name}" for n, name in zip(metrics["n_per_class"], scale, strict=True))
    models = f" (model {', '.join(metrics['models'])})" if metrics["models"] else ""
    readers, several = len(metrics["per_reader"]), len(metrics["graders"]) > 1
    reference = f"the consensus of {readers} readers" if readers else "the reference labels"
    source = "in the sample" if evaluation.prevalence is None else "assumed"
    sentences = [
        f"Grades from {', '.join(metrics['graders'])}{models} were compared with {reference} in "
        f"{wording.what_was_scored(metrics)} ({counts}), using spectgrade {__version__}.",
        f"Excluded were {metrics['n_refused']} scans that were given no grade, "
        f"{metrics['n_unmatched']} scans or labels without a match"
        + (f", and {metrics['n_not_common']} scans that not every grader had." if several else "."),
        f"The {metrics['n_review']} scans marked for review were kept.",
        f"Any grade above {scale[0]} counted as positive. Sensitivity and specificity have Wilson "
        "intervals and likelihood ratios log intervals, at an effective sample size that allows "
        "for repeated scans. Predictive values were derived from those for a prevalence of "
        f"{metrics['abnormal']['prevalence']:.1%} ({source}).",
        "AMAE is the mean over the grades of their mean absolute errors. Other 95% intervals are "
        f"percentiles of {bootstrap.REPLICATES} bootstrap samples of patients, drawn within grades "
        f"(seed {evaluation.seed}).",
    ]
    tests = {row["test"] for row in metrics["differences"]}
    named = {
        "DeLong": "AUCs were compared by DeLong's test.",
        "Obuchowski": "AUCs were compared by Obuchowski's extension of DeLong's test to "
        "repeated scans.",
        "permutation": "Grades were compared by a permutation test that swaps graders "
        "within patients.",
    }
    sentences += [sentence for test, sentence in named.items() if test in tests]
    if tests:
        sentences.append("For each metric, p-values were corrected for the pairs by Holm's method.")
    if metrics["agreement"]:
        sentences.append(
            "Agreement is quadratic kappa, averaged over the pairs of readers on the scans that "
            "both read; its difference has a t interval from the bootstrap's standard error."
        )
    return " ".join([*sentences, *wording.simulation_notices(metrics)])
