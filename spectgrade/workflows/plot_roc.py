"""ROC curves on axes of one's own."""

from collections.abc import Sequence
from typing import Literal

from matplotlib.axes import Axes

from spectgrade import SpectgradeError
from spectgrade.reports.roc_figure import draw_roc_on
from spectgrade.workflows.scoring_inputs import Grades, Labels, ScoringInputs


def plot_roc(
    grades: Grades,
    labels: Labels,
    *,
    ax: Axes | None = None,
    kind: Literal["class", "cut"] = "class",
    scale: str | Sequence[str] | None = None,
    seed: int = 0,
) -> Axes:
    """Draw ROC curves with their 95% bands and the points of the grades given; return the axes.

    Args:
        grades, labels, scale, seed: As for `evaluate`.
        ax: Where to draw. By default, in a new figure of pyplot's.
        kind: "class" for each grade against the rest, or "cut" for each cut of the scale.

    >>> figure, ax = plt.subplots()
    >>> results = spectgrade.grade("model", "scans")
    >>> spectgrade.plot_roc(results, "scans/labels.csv", ax=ax, kind="cut") is ax
    True
    """
    if kind not in ("class", "cut"):
        raise SpectgradeError(f"kind must be 'class' or 'cut'; found {kind!r}.")
    evaluation = ScoringInputs.of(grades, labels, scale).score(None, seed)
    if not evaluation.scores.rocs:
        raise SpectgradeError("ROC curves need p_0, p_1, ... and labels of at least two grades.")
    if ax is None:
        from matplotlib import pyplot  # Importing it picks a backend, which is the caller's affair.

        _, ax = pyplot.subplots(figsize=(5.5, 5.5), layout="constrained")
    rocs = [roc for roc in evaluation.scores.rocs if roc.kind == kind]
    draw_roc_on(ax, rocs, evaluation.metrics())
    return ax
