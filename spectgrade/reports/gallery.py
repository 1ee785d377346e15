"""The scans that were graded worst, for the evaluation's report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spectgrade.cohort.labels import Label
from spectgrade.errors import ScanError
from spectgrade.evaluation.summary import Evaluation
from spectgrade.imaging.discovery import ScanFile
from spectgrade.imaging.laterality import Convention
from spectgrade.imaging.loading import load_in_mni
from spectgrade.reports.brain_images import thumbnail

_SHOWN = 8


def worst_errors(
    evaluation: Evaluation,
    locate: Callable[[str, Label], ScanFile | None],
    convention: Convention | None = None,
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
            file = locate(prediction.scan, label)
            volume = load_in_mni(file, convention).volume if file else None
        except ScanError:
            continue
        if volume:
            picture = thumbnail(volume.voxels)
            gallery.append({"prediction": prediction, "label": label, "picture": picture})
    return gallery
