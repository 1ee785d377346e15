"""Problems of a data set as a whole."""

from dataclasses import replace

import networkx as nx
import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from spectgrade.cohort.cohort import Cohort, Survey
from spectgrade.cohort.findings import Finding

# Copies still match after a change of format, units or storage order.
_COPY_SBR_TOLERANCE = 0.02
_COPY_RMS_TOLERANCE = 0.01
_SITE_SIGNIFICANCE = 0.01
_SITE_LEAST_CRAMERS_V = 0.2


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
    if len(set(survey.patients)) < len(survey.patients):
        reason += " If some scans are wrongly taken for one patient's, give a patient column."
    return [Finding("", "error", reason)]


def with_copies_noted(cohort: Cohort) -> Cohort:
    """Copies of one image become one patient's, so that none is tested on after training on it."""
    findings, same_patient = list(cohort.findings), nx.Graph()
    for copy, original in _copies(cohort).items():
        name, twin = cohort.files[copy].name, cohort.files[original].name
        if cohort.ranks[copy] == cohort.ranks[original]:
            reason = f"It is a duplicate image of {twin}. Both are kept in one fold."
            findings.append(Finding(name, "warning", reason))
        else:
            reason = f"It is a duplicate image of {twin}, with a conflicting grade. Remove one."
            findings.append(Finding(name, "error", reason))
        same_patient.add_edge(*(cohort.patients[[copy, original]]))
    names = dict(zip(cohort.patients, (label.patient for label in cohort.labels), strict=True))
    merged = {one: min(group) for group in nx.connected_components(same_patient) for one in group}
    labels = [
        replace(label, patient=names[merged.get(patient, patient)])
        for label, patient in zip(cohort.labels, cohort.patients, strict=True)
    ]
    return replace(cohort, labels=labels, findings=findings)


def _copies(cohort: Cohort) -> dict[int, int]:
    """Each copy's index, with that of the first scan that it copies."""
    if not cohort.scans:
        return {}
    ratios = KDTree([list(scan.sbr.values()) for scan in cohort.scans])
    copies: dict[int, int] = {}
    for first, second in sorted(ratios.query_pairs(_COPY_SBR_TOLERANCE, p=np.inf)):
        difference = cohort.scans[first].crop - cohort.scans[second].crop
        if np.sqrt(np.mean(difference**2)) < _COPY_RMS_TOLERANCE:
            copies.setdefault(second, first)
    return copies


def telltale_sites(survey: Survey) -> list[Finding]:
    """A network can learn a site's camera instead of the disease, if the two go together."""
    one_each = np.unique(survey.patients, return_index=True)[1]
    cases = [
        (survey.labels[at].site, survey.ranks[at]) for at in one_each if survey.labels[at].site
    ]
    if not cases:
        return []
    counts = stats.contingency.crosstab(*zip(*cases, strict=True)).count
    if min(counts.shape) < 2:
        return []
    strength = stats.contingency.association(counts)
    chance = stats.chi2_contingency(counts).pvalue
    if chance > _SITE_SIGNIFICANCE or strength < _SITE_LEAST_CRAMERS_V:
        return []
    reason = (
        f"The site predicts the label (Cramér's V {strength:.2f}), so cross-validation may flatter "
        "the model. Read the results per site, and test on a site left out of training."
    )
    return [Finding("", "warning", reason)]
