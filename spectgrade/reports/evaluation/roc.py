"""The ROC figures: of one grader, of several side by side, and of a comparison's methods."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spectgrade.evaluation.graders import ScoredGrader
from spectgrade.evaluation.scores import BAND_RATES, Roc
from spectgrade.ordinal.roc import RocCurve
from spectgrade.reports import wording
from spectgrade.reports.figures import colour, dashes, grader_colour, house_style, marker
from spectgrade.reports.wording import (
    RESEARCH_USE,
    simulation_notices,
    what_was_scored,
    with_interval,
)

_PANELS = {"class": "Each grade against the rest", "cut": "Each cut of the scale"}

_COLUMNS = 3

_COLUMN_INCHES = 3.5
_PANEL_INCHES = 1.6
_LINE_INCHES = 0.125
_NOTE_LETTERS = 70
_LONGEST_NAME = 48
_SMALL: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "figure.constrained_layout.h_pad": 0.03,
    "figure.constrained_layout.w_pad": 0.03,
}


def question(roc: Roc, names: Sequence[str]) -> str:
    """Say what counts as positive in a curve."""
    if roc.kind == "class":
        return names[roc.rank]
    return names[-1] if roc.rank == len(names) - 2 else f"{names[roc.rank + 1]} or worse"


def draw_roc(rocs: Sequence[Roc], metrics: Mapping[str, Any]) -> Figure:
    with house_style():
        figure = Figure(figsize=(10.5, 6.4 + 0.45 * math.ceil(len(metrics["scale"]) / 2)))
        for axes, (kind, title) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
            _draw_panel(axes, [roc for roc in rocs if roc.kind == kind], metrics["scale"])
            axes.set_title(title)
            axes.set_anchor("N")  # Spare height goes to the legend, or that meets the notes.
        figure.suptitle(f"ROC curves for {what_was_scored(metrics)}", fontsize=12)
        key = "Markers: the grades given. Bands and brackets: 95% bootstrap intervals by patient."
        notes = [f"{key} {RESEARCH_USE}", *simulation_notices(metrics)]
        figure.supxlabel("\n".join(notes), fontsize=8.5, color="0.3")
    return figure


def draw_roc_on(axes: Axes, rocs: Sequence[Roc], metrics: Mapping[str, Any]) -> None:
    """Draw curves in the caller's style, and say beside the axes what is simulated."""
    with rc_context({"text.parse_math": False}):
        _draw_panel(axes, rocs, metrics["scale"], small=True)
    notes = []
    if metrics["simulated_scans"]:
        notes.append("Simulated scans.")
    if metrics["trained_on"] == "simulated":
        notes.append("Model trained on simulated scans.")
    side: dict[str, Any] = {"rotation": 90, "fontsize": 7, "color": "0.3"}
    axes.text(1.015, 0, " ".join(notes), transform=axes.transAxes, va="bottom", **side)


def _draw_panel(
    axes: Axes, rocs: Sequence[Roc], names: Sequence[str], *, small: bool = False
) -> None:
    axes.plot([0, 1], [0, 1], color="0.85", linewidth=0.8, zorder=0)
    handles = []
    for roc in rocs:
        # A cut looks like the first grade above it.
        rank = roc.rank + 1 if roc.kind == "cut" else roc.rank
        line: dict[str, Any] = {"color": colour(rank), "linestyle": dashes(rank), "linewidth": 1.8}
        point: dict[str, Any] = {"marker": marker(rank), "markeredgecolor": "k", "markersize": 7}
        axes.fill_between(BAND_RATES, *roc.band.T, color=colour(rank), alpha=0.15, linewidth=0)
        axes.plot(roc.curve.false_positive_rate, roc.curve.true_positive_rate, **line)
        if roc.operating_point:
            axes.plot(*roc.operating_point, **line, **point, zorder=5, clip_on=False)
        auc = with_interval(roc.curve.auc, roc.auc_limits, digits=3)
        label = f"{question(roc, names)}, n = {roc.positives}\nAUC {auc}"
        handles.append(Line2D([], [], label=label, **line, **point))
    axes.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.13),
        ncols=2,
        handlelength=3,
        labelspacing=0.8,
        fontsize=7 if small or len(handles) > 6 else 9,
    )
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), aspect="equal")
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")


def draw_overlaid_rocs(curves: Mapping[str, Sequence[RocCurve]], names: Sequence[str]) -> Figure:
    cuts = len(names) - 1
    rows = math.ceil(cuts / _COLUMNS)
    with house_style():
        figure = Figure(figsize=(10.5, 3.7 * rows + 0.25 * (len(curves) // _COLUMNS + 1)))
        for cut in range(cuts):
            axes = figure.add_subplot(rows, min(cuts, _COLUMNS), cut + 1, aspect="equal")
            axes.plot([0, 1], [0, 1], color="0.85", linewidth=0.8)
            lines = [
                axes.plot(
                    per_cut[cut].false_positive_rate,
                    per_cut[cut].true_positive_rate,
                    color=colour(index),
                    linestyle=dashes(index),
                )[0]
                for index, per_cut in enumerate(curves.values())
            ]
            axes.set(title=f"Above {names[cut]}", xlabel="1 − specificity", ylabel="Sensitivity")
        figure.legend(
            lines, list(curves), loc="outside lower center", ncols=_COLUMNS, handlelength=3
        )
    return figure


def draw_roc_grades(graders: Sequence[ScoredGrader], metrics: Mapping[str, Any]) -> Figure:
    """Draw a panel per grade with every grader in it, at the width of a journal's column."""
    names, rows = metrics["scale"], math.ceil(len(metrics["scale"]) / 2)
    notes = textwrap.wrap(_caption(graders, metrics), _NOTE_LETTERS)
    heights = [rows * _PANEL_INCHES + 0.2, (len(graders) + 0.85 * len(notes) + 1) * _LINE_INCHES]
    with house_style(), rc_context(_SMALL):
        figure = Figure(figsize=(_COLUMN_INCHES, sum(heights)))
        grid = figure.add_gridspec(2, 1, height_ratios=heights)
        above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        panels = above.subplots(rows, 2, sharex=True, sharey=True, squeeze=False).ravel()
        for rank, axes in enumerate(panels[: len(names)]):
            _draw_grade_panel(axes, rank, graders)
            name = textwrap.shorten(names[rank], 16, placeholder="…")
            axes.set_title(f"{name}, n = {metrics['n_per_class'][rank]}")
        for axes in panels[len(names) :]:
            axes.remove()
        above.supxlabel("1 − specificity", size=7.5)
        above.supylabel("Sensitivity", size=7.5)
        handles = [
            Line2D(
                [],
                [],
                label=f" {one.name[-_LONGEST_NAME:]}",
                **_look(at, marked=one.cases.has_grades),
            )
            for at, one in enumerate(graders)
        ]
        legend = below.legend(
            handles=handles, loc="upper left", handlelength=3.5, labelspacing=0.25
        )
        legend.set_in_layout(False)
        below.text(0.025, 0.03, "\n".join(notes), size=6, color="0.25", va="bottom")
    return figure


def _look(index: int, *, marked: bool) -> dict[str, Any]:
    line = {"color": grader_colour(index), "linestyle": dashes(index), "linewidth": 1.1}
    point = {
        "marker": marker(index),
        "markersize": 4,
        "markeredgecolor": "k",
        "markeredgewidth": 0.5,
    }
    return line | point if marked else line


def _draw_grade_panel(axes: Axes, rank: int, graders: Sequence[ScoredGrader]) -> None:
    axes.plot([0, 1], [0, 1], color="0.88", linewidth=0.5, zorder=0)
    for index, grader in enumerate(graders):
        roc = next(
            (one for one in grader.scores.rocs if (one.kind, one.rank) == ("class", rank)), None
        )
        auc, own = "–", grader_colour(index)
        if roc:
            axes.fill_between(BAND_RATES, *roc.band.T, color=own, alpha=0.16, linewidth=0)
            axes.plot(
                roc.curve.false_positive_rate,
                roc.curve.true_positive_rate,
                **_look(index, marked=False),
            )
            auc = wording.with_interval(roc.curve.auc, roc.auc_limits)
        if point := _operating_point(grader, rank):
            axes.plot(*point, **_look(index, marked=True), zorder=5, clip_on=False)
        axes.text(1, 0.04 + 0.1 * (len(graders) - 1 - index), auc, color=own, ha="right", size=6.5)
    axes.text(1, 0.04 + 0.1 * len(graders), "AUC", ha="right", size=6.5)
    axes.set(xlim=(-0.02, 1.02), ylim=(0, 1.02))
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    axes.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])


def _operating_point(grader: ScoredGrader, rank: int) -> tuple[float, float] | None:
    """Find the rates of the grades given, which a grader without a curve has too."""
    if not grader.cases.has_grades:
        return None
    metrics = grader.scores.metrics
    return 1 - metrics["specificity_per_class"][rank], metrics["sensitivity_per_class"][rank]


def _caption(graders: Sequence[ScoredGrader], metrics: Mapping[str, Any]) -> str:
    sentences = [
        f"Each grade against the rest, in {wording.what_was_scored(metrics)}. Markers: the grades "
        "given. Bands and brackets: 95% intervals."
    ]
    if len(metrics["scale"]) > 2 and not all(one.cases.has_grades for one in graders):
        sentences.append("A single score has no curve for an inner grade.")
    if wording.SIMULATED_MODEL in wording.simulation_notices(metrics):
        sentences.append("Trained on simulated scans.")
    return " ".join([*sentences, "For research use only."])
