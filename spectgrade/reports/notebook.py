"""How results and models show themselves in a notebook."""

from typing import TYPE_CHECKING

import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.measurement.crop import unpacked_slab
from spectgrade.model.manifest import Manifest
from spectgrade.reports import wording
from spectgrade.reports.brain_images import DEFAULT_COLOUR_MAP, SBR_SCALE
from spectgrade.reports.pages import render_page
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import ScanResult, has_known_sides

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REGIONS = ("caudate", "anterior_putamen", "posterior_putamen")


def result_html(result: ScanResult) -> str:
    report = ScanReport.of_result(result, sides_known=has_known_sides(result))
    return render_page("notebook_result.html", report=report, result=result).decode()


def model_html(manifest: Manifest) -> str:
    return render_page("notebook_model.html", model=manifest).decode()


def plot_result(result: ScanResult) -> "Figure":
    from matplotlib import pyplot  # Importing it picks a backend, which is the caller's affair.

    from spectgrade.reports.figures import house_style

    if not result.sbr:
        raise SpectgradeError(
            f"{result.scan} was refused, so there is nothing to draw. {result.reason}"
        )
    report = ScanReport.of_result(result, sides_known=has_known_sides(result))
    panels = [
        *([_draw_slab] if result.slab else []),
        *([_draw_probabilities] if result.probabilities and not report.unreliable else []),
        _draw_ratios,
    ]
    # Outside the style, whose end would undo what a notebook sets up at its first figure.
    figure = pyplot.figure(figsize=(max(3.7 * len(panels), 7.4), 3.6), layout="constrained")
    with house_style():
        for draw, axes in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            draw(axes, result, "" if has_known_sides(result) else "?")
        figure.suptitle(f"{result.scan}: {report.headline}")
        figure.supxlabel(" ".join(report.notices), fontsize=8, color="0.3", wrap=True)
    return figure


def _draw_slab(axes: "Axes", result: ScanResult, doubt: str) -> None:
    picture, (low, high) = unpacked_slab(result.slab)[::-1, ::-1].T, SBR_SCALE
    image = axes.imshow(picture, DEFAULT_COLOUR_MAP, vmin=low, vmax=high, interpolation="bicubic")
    axes.figure.colorbar(image, ax=axes, shrink=0.7)
    axes.set(xticks=[], yticks=[], title="Axial slab")
    for place, side, edge in ((0.03, "R", "left"), (0.97, "L", "right")):
        axes.text(place, 0.5, side + doubt, color="w", ha=edge, transform=axes.transAxes)


def _draw_probabilities(axes: "Axes", result: ScanResult, _: str) -> None:
    ranks = range(len(result.scale))
    colours = ["#0072b2" if rank == result.grade else "#b8c4cf" for rank in ranks]
    bars = axes.barh(ranks, result.probabilities, color=colours, tick_label=result.scale)
    axes.bar_label(bars, list(map(wording.percent, result.probabilities)), padding=3)
    axes.set(xlim=(0, 1.25), xticks=[0, 0.5, 1], title="Probability")
    axes.invert_yaxis()


def _draw_ratios(axes: "Axes", result: ScanResult, doubt: str) -> None:
    places = np.arange(len(_REGIONS))
    for side, offset, colour in (("right", -0.2, "#0072b2"), ("left", 0.2, "#e69f00")):
        ratios = [result.sbr[f"{region}_{side}"] for region in _REGIONS]
        bars = axes.bar(places + offset, ratios, 0.4, color=colour, label=side + doubt)
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(places, [region.replace("_", "\n") for region in _REGIONS])
    axes.margins(y=0.3)
    axes.set_title("Binding ratio")
    axes.legend(loc="upper right", ncols=2)
