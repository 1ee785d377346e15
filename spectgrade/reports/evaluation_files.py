"""Writing an evaluation: metrics, ROC figure and table, and the report page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from spectgrade.evaluation.summary import Evaluation
from spectgrade.reports.diagnostic_figures import draw_decision_curve, draw_trust
from spectgrade.reports.evaluation_tables import methods_paragraph, write_metric_tables
from spectgrade.reports.figures import render
from spectgrade.reports.pages import data_uri, write_page
from spectgrade.reports.roc_figure import draw_roc, question
from spectgrade.reports.roc_grades_figure import draw_roc_grades
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import write_bytes, write_json

_ROC_FILES = ("roc.png", "roc.svg", "roc.pdf", "roc.csv")
_FORMATS = ("png", "svg", "pdf")
_GRADE_FILES = tuple(f"roc_grades.{kind}" for kind in _FORMATS)
_ALWAYS = ("metrics.json", "metrics.csv", "report.html")
EVALUATION_FILES = (*_ALWAYS, "differences.csv", *_ROC_FILES, *_GRADE_FILES)
_PRINT_DPI = 600


def evaluation_files(evaluation: Evaluation) -> list[str]:
    """Those that `write_evaluation` writes for this one."""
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
    """In every format. Returns the SVG."""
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
