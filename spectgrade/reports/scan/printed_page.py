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
    Z_SCALE,
    palette,
    reference_outlines,
    z_palette,
)
from spectgrade.reports.scan.page_layout import INK, MUTED, WIDTH_MM, PageLayout
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import ScanResult
from spectgrade.version import __version__

_PICTURE_DPI = 150
_PICTURE_MM = 39
_TABLE_ROW_MM = 4.8


class PrintedPage:
    """It is drawn once, as a PDF. Neither library that it uses is safe for several threads."""

    def __init__(self, report: ScanReport) -> None:
        # Long reasons and names get smaller type, never a second page.
        for size in (1.0, 0.92, 0.85, 0.7, 0.5):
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
    if own := report.conclusion:
        page.paragraph(own.heading, points=11, bold=True)
        for heading, text in (("Findings", own.findings), ("Conclusion", own.conclusion)):
            if text:
                page.paragraph(f"{heading}. {text}", background="#e2f4ec")
        page.paragraph("What follows is the software's result.", colour=MUTED)
    page.paragraph(report.headline, points=16, bold=True)
    if result.reason:
        page.paragraph(result.reason, background="#fde8dd")
    if report.summary:
        page.paragraph(report.summary)
    if result.probabilities and not report.unreliable:
        _draw_probabilities(page, result)
    if report.findings:
        page.paragraph(f"Findings. {report.findings}", background="#eaf3fa")
    page.paragraph(" ".join(report.notices), background="#fff4d6")
    if isinstance(report.scan, Scan):
        _draw_views(page, report, report.scan, size)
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


def _draw_views(page: PageLayout, report: ScanReport, scan: Scan, size: float) -> None:
    regions, doubt = list(scan.regions.values()), "" if scan.header.sides_known else "?"
    small = _PICTURE_MM * max(size, 0.7)
    large, colours = 2 * small + 6, palette(256, report.colour_map)
    ink = "#000000" if report.colour_map == "inverse" else "#ffffff"
    low, high = SBR_SCALE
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
        page.image(x, y + 1, width, height, _coloured((picture - low) / (high - low), colours))
        corner, pixel_mm = np.array([x, y + 1]), height / picture.shape[0]
        outlines = {ink: view.outlines(regions), "#56b4e9": reference_outlines(view)}
        for colour, lines in outlines.items():
            on_page = (corner + (line + 0.5) * pixel_mm for line in lines)
            page.lines(on_page, colour, dashed=colour != ink)
        marks = [mark + (doubt if view.axis else "") for mark in view.marks]
        page.text(x + 1, y + height / 2, marks[0], bold=True, colour=ink)
        page.text(x + width - 1, y + height / 2, marks[1], bold=True, colour=ink, align="right")
        caption = view.caption + ("" if view.axis else doubt)
        page.text(x + width / 2, y + height + 2, caption, points=7.5, colour=MUTED, align="center")
    if report.z_picture:
        _draw_z_map(page, report.z_picture, beside + small + 3, small, doubt)
    page.advance(large + 7)
    _draw_scale(page, 0, "Binding ratio", SBR_SCALE, colours)
    if report.z_picture:
        _draw_scale(page, 64, "z-score", Z_SCALE, z_palette())
    key = ("In MNI space, seen from the feet.", "Solid: the regions. Dashed: the reference.")
    for number, line in enumerate(key):
        page.text(WIDTH_MM, 3.4 * number, line, points=7.5, colour=MUTED, align="right")
    page.advance(10)


def _draw_z_map(
    page: PageLayout,
    picture: tuple[np.ndarray, list[np.ndarray]],
    x: float,
    height: float,
    doubt: str,
) -> None:
    shares, outlines = picture
    pixel_mm = height / shares.shape[0]
    width = pixel_mm * shares.shape[1]
    page.image(x, 1, width, height, _coloured(shares, z_palette()))
    page.lines((np.add((x, 1), (line + 0.5) * pixel_mm) for line in outlines), MUTED)
    page.text(x + 1, height / 2, f"R{doubt}", bold=True)
    page.text(x + width - 1, height / 2, f"L{doubt}", bold=True, align="right")
    caption = "z-scores in the axial slab"
    page.text(x + width / 2, height + 2, caption, points=7.5, colour=MUTED, align="center")


def _draw_scale(
    page: PageLayout, x: float, name: str, span: tuple[int, int], colours: np.ndarray
) -> None:
    (low, high), start, width = span, x + 21, 36
    page.text(start - 2, 0, name, points=8, align="right")
    page.image(start, 0, width, 3, _coloured(np.linspace(0, 1, 64)[None], colours))
    for value in range(low, high + 1):
        at = start + width * (value - low) / (high - low)
        page.text(at, 3.6, f"{value}".replace("-", "−"), points=7.5, align="center")


def _coloured(shares: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Enlarge a picture of values from 0 to 1 smoothly, and give it its colours as RGB."""
    rows, columns = shares.shape
    image = Image.fromarray(shares.astype(np.float32))
    larger = np.asarray(image.resize((3 * columns, 3 * rows), Image.Resampling.BILINEAR))
    return colours[(larger.clip(0, 1) * (len(colours) - 1)).astype(np.uint8), :3]


def _draw_table(page: PageLayout, report: ScanReport) -> None:
    headings = [
        *(heading for side in ("Right", "Left") for heading in (side, "Share", "z", "Uptake")),
        *("Normal", "Asym."),
    ]
    edges = dict(enumerate((41, 52, 61, 87, 101, 112, 121, 147, 166, WIDTH_MM)))
    if not report.norms:
        edges = {0: 84, 4: 132, 9: WIDTH_MM}
    points = 8 if report.norms else 9
    page.text(0, 0, "Binding ratio", points=points, colour=MUTED)
    for column, edge in edges.items():
        page.text(edge, 0, headings[column], points=points, colour=MUTED, align="right")
    for row in report.rows:
        page.advance(_TABLE_ROW_MM)
        page.box(0, -1, WIDTH_MM, 0.15, "#d9dee4")
        page.text(4 if row.is_part else 0, 0, row.name, points=points, bold=not row.is_part)
        cells = [
            (text, cell.low)
            for cell in (row.right, row.left)
            for text in (cell.value, cell.of_normal, cell.z, cell.level)
        ]
        cells += [(row.normal, False), (row.asymmetry, False)]
        for column, edge in edges.items():
            text, low = cells[column]
            colour = "#b04400" if low else INK
            page.text(edge, 0, text, points=points, bold=low, colour=colour, align="right")
    page.advance(_TABLE_ROW_MM)
    if report.norms:
        page.paragraph(wording.TABLE_KEY, points=7.5, colour=MUTED)
    page.advance(1)
