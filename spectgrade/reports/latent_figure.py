"""Classes in two dimensions, with their 99% ellipses and the path between their centres."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spectgrade.ordinal.ordinality import ELLIPSE_LIMIT, Ordinality
from spectgrade.reports.figures import colour, house_style, marker

_COLUMNS = 3
_TURN = np.linspace(0, 2 * np.pi, 100)


def draw_views(
    views: Mapping[str, tuple[np.ndarray, Ordinality]], ranks: np.ndarray, names: Sequence[str]
) -> Figure:
    rows = math.ceil(len(views) / _COLUMNS)
    with house_style():
        figure = Figure(figsize=(10.5, 3.3 * rows + 0.8))
        for index, (method, (points, scores)) in enumerate(views.items(), 1):
            axes = figure.add_subplot(rows, min(len(views), _COLUMNS), index)
            handles = _draw_view(axes, points, ranks, scores)
            deviation = (
                "" if np.isnan(scores.mean_deviation) else f", DFO {scores.mean_deviation:.2f}"
            )
            axes.set_title(f"{method}: IC {scores.intersection.mean():.2f}{deviation}")
        labels = [names[grade] for grade in scores.grades]
        figure.legend(handles, labels, loc="outside upper center", ncols=6, markerscale=1.8)
    return figure


def _draw_view(
    axes: Axes, points: np.ndarray, ranks: np.ndarray, scores: Ordinality
) -> list[Artist]:
    handles: list[Artist] = []
    for grade, centre, covariance in zip(
        scores.grades, scores.centres, scores.covariances, strict=True
    ):
        x, y = points[ranks == grade].T
        handles.append(axes.scatter(x, y, 14, colour(grade), marker=marker(grade), alpha=0.7, lw=0))
        root = np.linalg.cholesky(ELLIPSE_LIMIT * covariance)
        axes.plot(
            *(centre[:, None] + root @ [np.cos(_TURN), np.sin(_TURN)]), color=colour(grade), lw=1
        )
    axes.plot(*scores.centres.T, "o-", color="k", markerfacecolor="w", markersize=5, linewidth=1.3)
    axes.set(xticks=[], yticks=[])
    return handles
