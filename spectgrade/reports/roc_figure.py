"""The ROC figure: one panel per grade against the rest, one per cut of the scale."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spectgrade.evaluation.scores import BAND_RATES, Roc
from spectgrade.reports.figures import colour, dashes, house_style, marker
from spectgrade.reports.wording import (
    RESEARCH_USE,
    simulation_notices,
    what_was_scored,
    with_interval,
)

_PANELS = {"class": "Each grade against the rest", "cut": "Each cut of the scale"}


def question(roc: Roc, names: Sequence[str]) -> str:
    """What counts as positive."""
    if roc.kind == "class":
        return names[roc.rank]
    return names[-1] if roc.rank == len(names) - 2 else f"{names[roc.rank + 1]} or worse"


def draw_roc(rocs: Sequence[Roc], metrics: Mapping[str, Any]) -> Figure:
    with house_style():
        figure = Figure(figsize=(10.5, 6.4))
        for axes, (kind, title) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
            _draw_panel(axes, [roc for roc in rocs if roc.kind == kind], metrics["scale"])
            axes.set_title(title)
        figure.suptitle(f"ROC curves for {what_was_scored(metrics)}", fontsize=12)
        key = "Markers: the grades given. Bands and brackets: 95% bootstrap intervals by patient."
        notes = [f"{key} {RESEARCH_USE}", *simulation_notices(metrics)]
        figure.supxlabel("\n".join(notes), fontsize=8.5, color="0.3")
    return figure


def draw_roc_on(axes: Axes, rocs: Sequence[Roc], metrics: Mapping[str, Any]) -> None:
    """In the caller's style. What is simulated says so beside the axes, whatever their title."""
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
        loc="lower right",
        handlelength=4,
        labelspacing=0.8,
        fontsize=7 if small or len(handles) > 6 else 9.5,
        frameon=True,
        edgecolor="none",
    )
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), aspect="equal")
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
