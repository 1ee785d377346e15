"""The scans that were graded worst, for the evaluation's report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spectgrade import SpectgradeError
from spectgrade.cohort.labels import Label
from spectgrade.evaluation.summary import Evaluation
from spectgrade.reports.brain_images import thumbnail

_SHOWN = 8


def worst_errors(
    evaluation: Evaluation, uptake_of: Callable[[str, Label], np.ndarray | None]
) -> list[dict[str, Any]]:
    """The largest errors, and among equals the most confident. Scans not at hand are left out."""
    cases = evaluation.cases
    distance = abs(cases.true - cases.predicted)
    belief = np.zeros(len(distance))
    if cases.probabilities is not None:
        belief = cases.probabilities[np.arange(len(distance)), cases.true]
    gallery = []
    for row in np.lexsort((belief, -distance))[: min(_SHOWN, np.count_nonzero(distance))]:
        prediction, label = evaluation.pairs[row]
        try:
            uptake = uptake_of(prediction.scan, label)
        except SpectgradeError:
            continue
        if uptake is not None:
            picture = thumbnail(uptake)
            gallery.append({"prediction": prediction, "label": label, "picture": picture})
    return gallery
