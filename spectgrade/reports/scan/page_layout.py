"""An A4 page that is filled from the top. Places are in millimetres from the current line."""

import io
import textwrap
from collections.abc import Iterable
from functools import cache
from itertools import count
from pathlib import Path

import matplotlib as mpl
import numpy as np
from PIL import Image
from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.units import mm
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

INK, MUTED = "#1c2530", "#55616e"
_HEIGHT_MM, _MARGIN_MM = 297, 14
WIDTH_MM = 210 - 2 * _MARGIN_MM
_LINE_SPACING = 1.35


class PageLayout:
    def __init__(self, type_size: float) -> None:
        self._canvas = Canvas(io.BytesIO(), A4, invariant=True, initialFontName=_font(bold=False))
        self._canvas.setTitle("DaT SPECT report")
        self._type_size, self._line_mm = type_size, float(_MARGIN_MM)

    @property
    def fits(self) -> bool:
        return self._line_mm <= _HEIGHT_MM - _MARGIN_MM / 2

    def advance(self, millimetres: float) -> None:
        self._line_mm += millimetres

    def paragraph(
        self,
        text: str,
        *,
        points: float = 9,
        bold: bool = False,
        colour: str = INK,
        background: str = "",
    ) -> None:
        points *= self._type_size
        padding, pitch = 1.5 if background else 0, points / mm * _LINE_SPACING
        lines = _wrapped(text, WIDTH_MM - 2 * padding, points, bold)
        if background:
            self.box(0, 0, WIDTH_MM, len(lines) * pitch + 2 * padding, background)
        for number, line in enumerate(lines):
            y = padding + number * pitch
            self.text(padding, y, line, points=points, bold=bold, colour=colour)
        self.advance(len(lines) * pitch + 2 * padding + 2)

    def shortened(self, text: str, width_mm: float) -> str:
        first, *rest = _wrapped(text, width_mm, 9, bold=True)
        return f"{first}…" if rest else first

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        points: float = 9,
        bold: bool = False,
        colour: str = INK,
        align: str = "left",
    ) -> None:
        printable, canvas = "".join(one if one.isprintable() else "?" for one in text), self._canvas
        canvas.setFont(_font(bold=bold), points)
        canvas.setFillColor(colour)
        left, baseline = self._point(x, y + 0.9 * points / mm)
        left -= {"left": 0, "center": 0.5, "right": 1}[align] * canvas.stringWidth(printable)
        canvas.drawString(left, baseline, printable)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self._canvas.setFillColor(colour)
        self._canvas.rect(*self._point(x, y + height), width * mm, height * mm, stroke=0, fill=1)

    def image(self, x: float, y: float, width: float, height: float, rgb: np.ndarray) -> None:
        picture, corner = ImageReader(Image.fromarray(rgb)), self._point(x, y + height)
        # ReportLab would encode it as ASCII in Python, which takes longer than all the rest.
        as_ascii, rl_config.useA85 = rl_config.useA85, False
        try:
            self._canvas.drawImage(picture, *corner, width * mm, height * mm)
        finally:
            rl_config.useA85 = as_ascii

    def lines(self, lines: Iterable[np.ndarray], colour: str, *, dashed: bool = False) -> None:
        """Draw lines through points that are given as rows of x and y."""
        path = self._canvas.beginPath()
        for line in lines:
            first, *others = (self._point(x, y) for x, y in line.tolist())
            path.moveTo(*first)
            for point in others:
                path.lineTo(*point)
        self._canvas.setLineWidth(0.5)
        self._canvas.setDash([2, 1] if dashed else [])
        self._canvas.setStrokeColor(colour)
        self._canvas.drawPath(path)

    def pdf(self) -> bytes:
        return self._canvas.getpdfdata()

    def _point(self, x: float, y: float) -> tuple[float, float]:
        return (_MARGIN_MM + x) * mm, (_HEIGHT_MM - self._line_mm - y) * mm


@cache
def _font(*, bold: bool) -> str:
    """Register the DejaVu Sans that comes with Matplotlib, which has most alphabets."""
    name = "DejaVuSans-Bold" if bold else "DejaVuSans"
    pdfmetrics.registerFont(TTFont(name, Path(mpl.get_data_path(), "fonts/ttf", f"{name}.ttf")))
    return name


def _wrapped(text: str, width_mm: float, points: float, bold: bool) -> list[str]:
    lines = []
    for letters in count(int(width_mm * mm / (0.5 * points)), -4):
        lines = [
            line for part in text.splitlines() for line in textwrap.wrap(part, max(letters, 1))
        ]
        widths = (pdfmetrics.stringWidth(line, _font(bold=bold), points) for line in lines)
        if letters <= 1 or all(width <= width_mm * mm for width in widths):
            break
    return lines
