"""cameras.html: each camera's control charts."""

import numpy as np

from spectgrade.reports.charts import Dot, Plot, round_values
from spectgrade.reports.pages import render_page
from spectgrade.results.drift import CHARTS, FIRST_SCANS, CameraTrend

_CONTROL_SDS = 3
_MOST_MARKS = 6


def cameras_page(trends: list[CameraTrend], model: object, **served: object) -> bytes:
    cameras = [
        (trend, [plot for name in CHARTS if (plot := _control_chart(trend, name))])
        for trend in trends
    ]
    content = {"cameras": cameras, "model": model, "first_scans": FIRST_SCANS}
    return render_page("cameras.html", **content, **served)


def _control_chart(trend: CameraTrend, name: str) -> Plot | None:
    chart, points, usual = CHARTS[name], trend.points, trend.baseline.get(name)
    values = {at: one.figures[name] for at, one in enumerate(points, 1) if name in one.figures}
    if not values:
        return None
    span, band, low, high = (0, len(points) + 1), [], -np.inf, np.inf
    reach = list(values.values())
    if usual:
        sds = np.array([-_CONTROL_SDS, 0, _CONTROL_SDS])
        low, middle, high = np.exp(usual.centre + sds * usual.sd) - chart.offset
        band, reach = [(x, low, middle, high) for x in span], [*reach, low, high]
    dots = [
        Dot(at, value, f"{points[at - 1].when}: {value:.3g}", not low <= value <= high)
        for at, value in values.items()
    ]
    changes = trend.reconstruction_changes[-_MOST_MARKS:]
    marks = [(at + 0.5, f"R{number}") for number, at in enumerate(changes, 1)]
    marks += [(shift.since + 0.5, "drift") for shift in trend.shifts if shift.figure == name]
    margin = 0.1 * (np.ptp(reach) or abs(reach[0]) or 1)
    is_dated = all(point.day for point in points)
    if is_dated:
        places = sorted({1, (len(points) + 1) // 2, len(points)})
        ticks = [(at, points[at - 1].month) for at in places]
    else:
        ticks = [(int(at), f"{at:.0f}") for at in round_values(*span) if at >= 1 and at % 1 == 0]
    order = "Scans, by date" if is_dated else "Scans, as they came"
    limits = (min(reach) - margin, max(reach) + margin)
    return Plot(chart.title, span, limits, dots, ticks, order, band, marks)
