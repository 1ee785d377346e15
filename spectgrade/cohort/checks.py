"""Problems of a data set as a whole."""

import numpy as np

from spectgrade.cohort.dataset import Survey
from spectgrade.cohort.findings import Finding


def rare_grades(survey: Survey, minimum: int) -> list[Finding]:
    """Counts patients, since all of a patient's scans go into one fold."""
    counts = {
        name: len(np.unique(survey.patients[survey.ranks == rank]))
        for rank, name in enumerate(survey.scale.names)
    }
    rare = [f"'{name}' has {count}" for name, count in counts.items() if count < minimum]
    if not rare:
        return []
    reason = (
        f"Every grade needs usable scans of at least {minimum} patients, but {', '.join(rare)}. "
        "Add scans, or merge grades in the labels and list those that remain with --scale."
    )
    return [Finding("", "error", reason)]
