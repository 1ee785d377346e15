"""Writing an evaluation: its metrics, tables, ROC figures and report page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spectgrade.cohort.label import Label
from spectgrade.errors import SpectgradeError
from spectgrade.evaluation import bootstrap
from spectgrade.evaluation.predictions import Prediction
from spectgrade.evaluation.summary import Evaluation
from spectgrade.measurement.scan import Scan
from spectgrade.reports import wording
from spectgrade.reports.brain_images import thumbnail
from spectgrade.reports.evaluation.diagnostics import draw_decision_curve, draw_trust
from spectgrade.reports.evaluation.roc import draw_roc, draw_roc_grades, question
from spectgrade.reports.figures import render
from spectgrade.reports.pages import data_uri, write_page
from spectgrade.storage.files import write_bytes, write_json
from spectgrade.tables.writing import write_csv
from spectgrade.version import __version__

_ROC_FILES = ("roc.png", "roc.svg", "roc.pdf", "roc.csv")
_FORMATS = ("png", "svg", "pdf")
_GRADE_FILES = tuple(f"roc_grades.{kind}" for kind in _FORMATS)
_ALWAYS = ("metrics.json", "metrics.csv", "report.html")
EVALUATION_FILES = (*_ALWAYS, "differences.csv", *_ROC_FILES, *_GRADE_FILES)
_PRINT_DPI = 600

_SHOWN = 8

_DIFFERENCE_COLUMNS = (
    *("first", "second", "metric", "difference", "low", "high", "p"),
    *("p_uncorrected", "test", "verdict", "data"),
)


def evaluation_files(evaluation: Evaluation) -> list[str]:
    """List the files that `write_evaluation` writes for this evaluation."""
    files = list(_ALWAYS)
    if len(evaluation.graders) > 1:
        files.append("differences.csv")
    if evaluation.scores.rocs:
        files += _ROC_FILES
    if any(grader.scores.rocs for grader in evaluation.graders):
        files += _GRADE_FILES
    return files


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    gallery: Sequence[Mapping[str, Any]],
    training_figures: Mapping[str, Figure] | None = None,
) -> None:
    metrics = evaluation.metrics()
    write_json(folder / "metrics.json", metrics)
    write_metric_tables(folder, metrics)
    figures = dict(training_figures or {})
    if evaluation.net_benefits:
        prevalence = metrics["abnormal"]["prevalence"]
        figures["decision"] = draw_decision_curve(evaluation.net_benefits, prevalence)
    if (p_abnormal := evaluation.cases.p_abnormal) is not None:
        figures["trust"] = draw_trust(evaluation, p_abnormal)
    images = {name: render(figure, "svg") for name, figure in figures.items()}
    if evaluation.scores.rocs:
        images["roc"] = _write_figure(folder / "roc", draw_roc(evaluation.scores.rocs, metrics))
        _write_roc_table(folder / "roc.csv", evaluation, metrics["trained_on"])
    if any(grader.scores.rocs for grader in evaluation.graders):
        figure = draw_roc_grades(evaluation.graders, metrics)
        images["roc_grades"] = _write_figure(folder / "roc_grades", figure, _PRINT_DPI)
    write_page(
        folder / "report.html",
        "evaluation.html",
        metrics=metrics,
        images={name: data_uri(image, "image/svg+xml") for name, image in images.items()},
        gallery=gallery,
        excluded=[*evaluation.refused, *evaluation.left_out, *evaluation.not_common],
        methods=methods_paragraph(evaluation),
    )


def _write_figure(stem: Path, figure: Figure, dpi: int = 200) -> bytes:
    """Write a figure in every format, and return the SVG."""
    formats = {}
    for kind in _FORMATS:
        formats[kind] = render(figure, kind, dpi)
        write_bytes(stem.with_suffix(f".{kind}"), formats[kind])
        figure.set_layout_engine(None)  # Laying it out again would double the time.
    return formats["svg"]


def _write_roc_table(path: Path, evaluation: Evaluation, trained_on: str | None) -> None:
    rows = [
        {
            "curve": roc.kind,
            "rank": roc.rank,
            "positive": question(roc, evaluation.cases.scale.names),
            "threshold": threshold,
            "false_positive_rate": false_rate,
            "true_positive_rate": true_rate,
            "trained_on": trained_on,
        }
        for roc in evaluation.scores.rocs
        for threshold, false_rate, true_rate in zip(
            roc.curve.thresholds,
            roc.curve.false_positive_rate,
            roc.curve.true_positive_rate,
            strict=True,
        )
    ]
    write_csv(path, list(rows[0]), rows)


def worst_errors(
    evaluation: Evaluation, scan_of: Callable[[Prediction, Label], Scan | None]
) -> list[dict[str, Any]]:
    """Picture the largest and most confident errors, as far as their scans are at hand."""
    cases = evaluation.cases
    distance = abs(cases.true - cases.predicted)
    belief = np.zeros(len(distance))
    if cases.probabilities is not None:
        belief = cases.probabilities[np.arange(len(distance)), cases.true]
    gallery = []
    for row in np.lexsort((belief, -distance))[: min(_SHOWN, np.count_nonzero(distance))]:
        prediction, label = evaluation.pairs[row]
        try:
            scan = scan_of(prediction, label)
        except SpectgradeError:
            continue
        if scan is not None:
            drawn = {"picture": thumbnail(scan.uptake), "sides_known": scan.header.sides_known}
            gallery.append({"prediction": prediction, "label": label, **drawn})
    return gallery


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
        wording.unknown_patients(metrics),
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
    return " ".join(filter(None, [*sentences, *wording.simulation_notices(metrics)]))
