"""The resampler's graph, drawn on the scans' first two principal components."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from spectgrade.ordinal.graph import Blends, OrdinalGraph
from spectgrade.reports.figures import colour, house_style, marker


def draw_graph(
    graph: OrdinalGraph,
    features: np.ndarray,
    blends: dict[int, Blends],
    names: Sequence[str],
    *,
    simulated: bool,
) -> Figure:
    points = PCA(2, random_state=0).fit_transform(features)
    with house_style():
        figure = Figure(figsize=(9, 6.5))
        axes = figure.subplots()
        for grade, name in enumerate(names):
            own = points[graph.ranks == grade]
            label = f"{name}: {len(own)} scans"
            if made := blends.get(grade):
                label += f" + {len(made.deltas)} synthetic"
                edges = list(points[graph.edges[grade]])
                axes.add_collection(LineCollection(edges, color=colour(grade), lw=0.6, alpha=0.5))
                new = made.apply(points)
                axes.scatter(new[:, 0], new[:, 1], s=5, color=colour(grade), linewidth=0)
            axes.scatter(
                *own.T, color=colour(grade), marker=marker(grade), ec="white", label=label, zorder=3
            )
        kind = "simulated scans" if simulated else "scans"
        axes.set_title(f"The ordinal graph of {len(points)} {kind}")
        axes.set(xlabel="First principal component", ylabel="Second principal component")
        axes.set(xticks=[], yticks=[])
        figure.legend(loc="outside upper right", ncols=2, fontsize=9)
        key = "Large markers: scans. Lines: the edges kept. Dots: the synthetic scans on them."
        figure.supxlabel(key, fontsize=9, color="0.3")
    return figure
