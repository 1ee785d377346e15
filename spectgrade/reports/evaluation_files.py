"""Writing an evaluation: metrics, ROC figure and table, and the report page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from spectgrade.evaluation.summary import Evaluation
from spectgrade.reports.diagnostic_figures import draw_trust
from spectgrade.reports.figures import render
from spectgrade.reports.pages import data_uri, write_page
from spectgrade.reports.roc_figure import draw_roc, question
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import write_bytes, write_json

_ROC_FILES = ("roc.png", "roc.svg", "roc.pdf", "roc.csv")
EVALUATION_FILES = ("metrics.json", "report.html", *_ROC_FILES)


def evaluation_files(evaluation: Evaluation) -> list[str]:
    """Those that `write_evaluation` writes for this one."""
    return [name for name in EVALUATION_FILES if evaluation.scores.rocs or name not in _ROC_FILES]


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    gallery: Sequence[Mapping[str, Any]],
    training_figures: Mapping[str, Figure] | None = None,
) -> None:
    metrics = evaluation.metrics()
    write_json(folder / "metrics.json", metrics)
    figures = dict(training_figures or {})
    if (p_abnormal := evaluation.cases.p_abnormal) is not None:
        figures["trust"] = draw_trust(evaluation, p_abnormal)
    images = {name: render(figure, "svg") for name, figure in figures.items()}
    if evaluation.scores.rocs:
        figure = draw_roc(evaluation.scores.rocs, metrics)
        formats = {kind: render(figure, kind) for kind in ("png", "svg", "pdf")}
        for kind, image in formats.items():
            write_bytes(folder / f"roc.{kind}", image)
        _write_roc_table(folder / "roc.csv", evaluation, metrics["trained_on"])
        images["roc"] = formats["svg"]
    write_page(
        folder / "report.html",
        "evaluation.html",
        metrics=metrics,
        images={name: data_uri(image, "image/svg+xml") for name, image in images.items()},
        gallery=gallery,
        excluded=[*evaluation.refused, *evaluation.left_out],
    )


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
