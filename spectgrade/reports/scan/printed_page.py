"""A scan's report on one A4 page, as a PDF and as a picture. It needs no browser."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from spectgrade.measurement.scan import Scan
from spectgrade.reports import wording
from spectgrade.reports.brain_images import CORONAL, SAGITTAL, SBR_SCALE, SLAB, reference_outlines
from spectgrade.reports.figures import house_style, render
from spectgrade.reports.scan.page_layout import INK, MUTED, WIDTH_MM, PageLayout
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import ScanResult
from spectgrade.version import __version__

_PICTURE_DPI = 150
_PICTURE_MM = 42
_TABLE_ROW_MM = 5.2


class PrintedPage:
    def __init__(self, report: ScanReport) -> None:
        with _quietly():
            # Long reasons and names get smaller type, never a second page.
            for size in (1.0, 0.85, 0.7, 0.5):
                self._page = _lay_out(report, size)
                if self._page.fits:
                    break

    @cached_property
    def pdf(self) -> bytes:
        with _quietly():
            return render(self._page.figure, "pdf", true_type=False)

    @cached_property
    def picture(self) -> np.ndarray:
        """RGB, shaped (row, column, 3)."""
        with _quietly():
            return self._page.pixels(_PICTURE_DPI)


@contextmanager
def _quietly() -> Iterator[None]:
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _lay_out(report: ScanReport, size: float) -> PageLayout:
    result, page = report.result, PageLayout(size)
    page.paragraph(
        f"Dopamine-transporter SPECT · {result.scan} · report of {report.made}", colour=MUTED
    )
    if report.who:
        page.paragraph(" · ".join(report.who), points=10, bold=True)
    page.paragraph(report.headline, points=16, bold=True)
    if result.reason:
        page.paragraph(result.reason, background="#fde8dd")
    if report.summary:
        page.paragraph(report.summary)
    if result.probabilities and not report.unreliable:
        _draw_probabilities(page, result)
    page.paragraph(" ".join(report.notices), background="#fff4d6")
    if isinstance(report.scan, Scan):
        _draw_views(page, report.scan)
        _draw_table(page, report)
    for heading, text in report.paragraphs.items():
        page.paragraph(f"{heading}. {text}", points=8)
    page.paragraph(f"Made by spectgrade {__version__}.", points=8, colour=MUTED)
    return page


def _draw_probabilities(page: PageLayout, result: ScanResult) -> None:
    step = WIDTH_MM / len(result.scale)
    for rank, (name, share) in enumerate(zip(result.scale, result.probabilities, strict=True)):
        x, width, given = rank * step, step - 5, rank == result.grade
        page.text(x, 1, page.shortened(name, width - 11), bold=given)
        page.text(x + width, 1, wording.percent(share), bold=given, align="right")
        page.box(x, 5.5, width, 2, "#d9dee4")
        page.box(x, 5.5, width * share, 2, "#0072b2")
    page.advance(11)


def _draw_views(page: PageLayout, scan: Scan) -> None:
    regions, doubt = list(scan.regions.values()), "" if scan.header.sides_known else "?"
    large, small = 2 * _PICTURE_MM + 6, _PICTURE_MM
    beside = large * 91 / 109 + 3
    places = {
        SLAB: (0, 0, large),
        CORONAL: (beside, 0, small),
        SAGITTAL[0]: (beside, small + 6, small),
        SAGITTAL[1]: (beside + small * 109 / 91 + 3, small + 6, small),
    }
    for view, (x, y, height) in places.items():
        picture = np.nan_to_num(view.picture(scan.uptake)) - 1
        width = height * picture.shape[1] / picture.shape[0]
        axes = page.axes(x, y + 1, width, height)
        low, high = SBR_SCALE
        image = axes.imshow(picture, cmap="inferno", vmin=low, vmax=high, interpolation="bilinear")
        _outline(axes, view.outlines(regions), "white", "-")
        _outline(axes, reference_outlines(view), "#9fd4ff", "--")
        marks = [mark + (doubt if view.axis else "") for mark in view.marks]
        page.text(x + 1, y + height / 2, marks[0], bold=True, colour="white")
        page.text(x + width - 1, y + height / 2, marks[1], bold=True, colour="white", align="right")
        caption = view.caption + ("" if view.axis else doubt)
        page.text(x + width / 2, y + height + 2, caption, points=7.5, colour=MUTED, align="center")
        axes.set_axis_off()
    x = beside + small + 6
    page.text(x, 2, "Binding ratio", bold=True)
    bar = page.figure.colorbar(image, page.axes(x, 7, 50, 3.5), orientation="horizontal")
    bar.ax.tick_params(labelsize=8)
    key = (
        "In MNI space; the axial view is\nseen from the feet. Solid lines\n"
        "are the measuring regions, and\nthe dashed line the reference."
    )
    page.text(x, 19, key, points=8, colour=MUTED)
    page.advance(large + 9)


def _outline(axes: Axes, lines: list[np.ndarray], colour: str, dashes: str) -> None:
    collection = LineCollection(lines, colors=colour, linewidths=0.5, linestyles=dashes)
    axes.add_collection(collection, autolim=False)


def _draw_table(page: PageLayout, report: ScanReport) -> None:
    headings = ["Right", "Deviation", "z", "Left", "Deviation", "z", "Normal", "Asymmetry"]
    edges = dict(enumerate((52, 72, 84, 104, 124, 136, 156, WIDTH_MM)))
    if not report.norms:
        edges = {0: 84, 3: 132, 7: WIDTH_MM}
    page.text(0, 0, "Binding ratio", colour=MUTED)
    for column, edge in edges.items():
        page.text(edge, 0, headings[column], colour=MUTED, align="right")
    for row in report.rows:
        page.advance(_TABLE_ROW_MM)
        page.box(0, -1, WIDTH_MM, 0.15, "#d9dee4")
        page.text(4 if row.is_part else 0, 0, row.name, bold=not row.is_part)
        cells = [
            (text, cell.low)
            for cell in (row.right, row.left)
            for text in (cell.value, cell.deviation, cell.z)
        ]
        cells += [(row.normal, False), (row.asymmetry, False)]
        for column, edge in edges.items():
            text, low = cells[column]
            page.text(edge, 0, text, bold=low, colour="#b04400" if low else INK, align="right")
    page.advance(_TABLE_ROW_MM + 2)
