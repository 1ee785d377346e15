"""A scan's report on one A4 page, as a PDF and as a picture. It needs no browser."""

from contextlib import closing
from functools import cached_property

import numpy as np
import pypdfium2
from PIL import Image

from spectgrade.measurement.scan import Scan
from spectgrade.reports import wording
from spectgrade.reports.brain_images import (
    CORONAL,
    SAGITTAL,
    SBR_SCALE,
    SLAB,
    palette,
    reference_outlines,
)
from spectgrade.reports.scan.page_layout import INK, MUTED, WIDTH_MM, PageLayout
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import ScanResult
from spectgrade.version import __version__

_PICTURE_DPI = 150
_PICTURE_MM = 42
_TABLE_ROW_MM = 5.2


class PrintedPage:
    """It is drawn once, as a PDF. Neither library that it uses is safe for several threads."""

    def __init__(self, report: ScanReport) -> None:
        # Long reasons and names get smaller type, never a second page.
        for size in (1.0, 0.85, 0.7, 0.5):
            if (page := _lay_out(report, size)).fits:
                break
        self.pdf = page.pdf()

    @cached_property
    def picture(self) -> np.ndarray:
        """RGB, shaped (row, column, 3)."""
        with closing(pypdfium2.PdfDocument(self.pdf)) as document:
            return document[0].render(_PICTURE_DPI / 72, rev_byteorder=True).to_numpy().copy()


def _lay_out(report: ScanReport, size: float) -> PageLayout:
    result, page = report.result, PageLayout(size)
    page.paragraph(
        f"Dopamine-transporter SPECT · {result.scan} · report of {report.made}", colour=MUTED
    )
    if report.who:
        page.paragraph(" · ".join(report.who), points=10, bold=True)
    if report.replaces:
        page.paragraph(report.replaces, background="#fff4d6")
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
        page.image(x, y + 1, width, height, _coloured(picture))
        corner, pixel_mm = np.array([x, y + 1]), height / picture.shape[0]
        outlines = {"#ffffff": view.outlines(regions), "#9fd4ff": reference_outlines(view)}
        for colour, lines in outlines.items():
            on_page = (corner + (line + 0.5) * pixel_mm for line in lines)
            page.lines(on_page, colour, dashed=colour != "#ffffff")
        marks = [mark + (doubt if view.axis else "") for mark in view.marks]
        page.text(x + 1, y + height / 2, marks[0], bold=True, colour="white")
        page.text(x + width - 1, y + height / 2, marks[1], bold=True, colour="white", align="right")
        caption = view.caption + ("" if view.axis else doubt)
        page.text(x + width / 2, y + height + 2, caption, points=7.5, colour=MUTED, align="center")
    x = beside + small + 6
    page.text(x, 2, "Binding ratio", bold=True)
    low, high = SBR_SCALE
    page.image(x, 7, 50, 3.5, _coloured(np.linspace(low, high, 64)[None]))
    for ratio in range(low, high + 1):
        at = x + 50 * (ratio - low) / (high - low)
        page.text(at, 11.5, f"{ratio}".replace("-", "−"), points=8, align="center")
    key = (
        *("In MNI space; the axial view is", "seen from the feet. Solid lines"),
        *("are the measuring regions, and", "the dashed line the reference."),
    )
    for number, line in enumerate(key):
        page.text(x, 19 + 3.4 * number, line, points=8, colour=MUTED)
    page.advance(large + 9)


def _coloured(ratios: np.ndarray) -> np.ndarray:
    """Enlarge a picture of binding ratios smoothly, and give it its colours as RGB."""
    (low, high), (rows, columns) = SBR_SCALE, ratios.shape
    image = Image.fromarray(ratios.astype(np.float32))
    larger = np.asarray(image.resize((3 * columns, 3 * rows), Image.Resampling.BILINEAR))
    return palette(256)[(255 * (larger - low) / (high - low)).clip(0, 255).astype(int), :3]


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
