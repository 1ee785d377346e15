"""An A4 sheet that is filled from the top. Places are in millimetres from the current line."""

import textwrap
from itertools import count

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

INK, MUTED = "#1c2530", "#55616e"
_A4_MM = np.array([210, 297])
_MARGIN_MM = 14
WIDTH_MM = 210 - 2 * _MARGIN_MM
_MM_PER_POINT = 25.4 / 72
_LINE_SPACING = 1.35


class PageLayout:
    def __init__(self, type_size: float) -> None:
        self.figure = Figure(tuple(_A4_MM / 25.4), layout="none")  # type: ignore[arg-type]
        self._type_size, self._line_mm = type_size, float(_MARGIN_MM)

    @property
    def fits(self) -> bool:
        return bool(self._line_mm <= _A4_MM[1] - _MARGIN_MM / 2)

    def advance(self, mm: float) -> None:
        self._line_mm += mm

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
        padding, pitch = 1.5 if background else 0, points * _MM_PER_POINT * _LINE_SPACING
        lines = _wrapped(text, WIDTH_MM - 2 * padding, points, bold)
        if background:
            self.box(0, 0, WIDTH_MM, len(lines) * pitch + 2 * padding, background)
        for number, line in enumerate(lines):
            self.text(
                padding, padding + number * pitch, line, points=points, bold=bold, colour=colour
            )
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
        printable = "".join(one if one.isprintable() or one == "\n" else "?" for one in text)
        baseline = y + points * _MM_PER_POINT * (0.9 + 1.2 * text.count("\n"))
        left, bottom, _, _ = self._rectangle(x, baseline, 0, 0)
        weight = "bold" if bold else "normal"
        self.figure.text(
            left, bottom, printable, size=points, weight=weight, color=colour, ha=align
        )

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        left, bottom, across, up = self._rectangle(x, y, width, height)
        self.figure.add_artist(Rectangle((left, bottom), across, up, facecolor=colour, zorder=0))

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        return self.figure.add_axes(self._rectangle(x, y, width, height))

    def pixels(self, dpi: int) -> np.ndarray:
        self.figure.set_dpi(dpi)
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3].copy()

    def _rectangle(
        self, x: float, y: float, width: float, height: float
    ) -> tuple[float, float, float, float]:
        across, up = _A4_MM
        return (
            (_MARGIN_MM + x) / across,
            1 - (self._line_mm + y + height) / up,
            width / across,
            height / up,
        )


def _wrapped(text: str, width_mm: float, points: float, bold: bool) -> list[str]:
    font, lines = FontProperties(size=points, weight="bold" if bold else "normal"), []
    for letters in count(int(width_mm / (0.5 * points * _MM_PER_POINT)), -4):
        lines = textwrap.wrap(text, max(letters, 1))
        widths = (text_to_path.get_text_width_height_descent(one, font, False)[0] for one in lines)
        if letters <= 1 or all(width * _MM_PER_POINT <= width_mm for width in widths):
            break
    return lines
