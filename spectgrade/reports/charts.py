"""Small charts for the pages, laid out here and drawn as SVG by chart.html."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spectgrade.model.norms import Norms

Span = tuple[float, float]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    tip: str = ""
    stands_out: bool = False
    label: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    x_span: Span
    y_span: Span
    dots: Sequence[Dot]
    x_ticks: Sequence[tuple[float, str]]
    x_title: str = ""
    band: Sequence[tuple[float, float, float, float]] = ()
    """Its x, lower edge, middle and upper edge, at two places or more."""
    marks: Sequence[tuple[float, str]] = ()
    """Vertical lines, each with its label."""
    width: int = 460
    height: int = 190

    LEFT, RIGHT, TOP, BOTTOM = 44, 14, 24, 36

    def x(self, value: float) -> float:
        low, high = self.x_span
        return round(
            self.LEFT + (self.width - self.LEFT - self.RIGHT) * (value - low) / (high - low), 1
        )

    def y(self, value: float) -> float:
        low, high = self.y_span
        share = min(max((value - low) / (high - low), 0), 1)
        return round(self.height - self.BOTTOM - (self.height - self.TOP - self.BOTTOM) * share, 1)

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(value, _short(value)) for value in round_values(*self.y_span)]


def round_values(low: float, high: float) -> list[float]:
    """Pick two to six round numbers between two that differ."""
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * size for size in (1, 2, 5, 10) if (high - low) / (power * size) < 6)
    return [step * number for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def age_plot(title: str, norms: Norms, dots: Sequence[Dot], age: float | None, sex: str) -> Plot:
    """Set posterior putamina against the normals' mean ± 2 SD, as it holds for this age and sex."""
    ages = [dot.x for dot in dots]
    first, last = min(40, *ages) // 10 * 10, max(89, *ages) // 10 * 10 + 10
    trend, factor = norms.trends(age).get("posterior_putamen"), norms.by_sex.get(sex, 1)
    band = []
    if trend:
        for x in (first, last):
            mean, margin = factor * trend.expected(x), factor * 2 * trend.sd
            band.append((x, mean - margin, mean, mean + margin))
    top = math.ceil(max(1, *(dot.y for dot in dots), *(edges[3] for edges in band)))
    ticks = [(x, f"{x:.0f}") for x in range(int(first), int(last) + 1, 10)]
    return Plot(title, (first, last), (0, top), dots, ticks, "Age", band)
