"""The methods' ROC curves, overlaid, with a panel per cut of the scale."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from spectgrade.ordinal.roc import RocCurve
from spectgrade.reports.figures import colour, dashes, house_style

_COLUMNS = 3


def draw_overlaid_rocs(curves: Mapping[str, Sequence[RocCurve]], names: Sequence[str]) -> Figure:
    cuts = len(names) - 1
    rows = math.ceil(cuts / _COLUMNS)
    with house_style():
        figure = Figure(figsize=(10.5, 3.7 * rows + 0.25 * (len(curves) // _COLUMNS + 1)))
        for cut in range(cuts):
            axes = figure.add_subplot(rows, min(cuts, _COLUMNS), cut + 1, aspect="equal")
            axes.plot([0, 1], [0, 1], color="0.85", linewidth=0.8)
            lines = [
                axes.plot(
                    per_cut[cut].false_positive_rate,
                    per_cut[cut].true_positive_rate,
                    color=colour(index),
                    linestyle=dashes(index),
                )[0]
                for index, per_cut in enumerate(curves.values())
            ]
            axes.set(title=f"Above {names[cut]}", xlabel="1 − specificity", ylabel="Sensitivity")
        figure.legend(
            lines, list(curves), loc="outside lower center", ncols=_COLUMNS, handlelength=3
        )
    return figure
