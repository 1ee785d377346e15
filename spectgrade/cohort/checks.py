"""Problems of a data set as a whole."""

from dataclasses import replace

import networkx as nx
import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from spectgrade.cohort.cohort import Cohort, Survey
from spectgrade.cohort.findings import Finding
from spectgrade.geometry.atlas import SIDES

# Copies still match after a change of format, units or storage order.
_COPY_SBR_TOLERANCE = 0.02
_COPY_RMS_TOLERANCE = 0.01
_REVERSAL_SIGNIFICANCE = 0.001
_PLAINLY_REVERSED = 0.7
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
            reason = (
                f"It is a duplicate image of {twin}, with a conflicting grade. Correct the wrong "
                "grade, or replace the wrong file."
            )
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


def reversed_scale(cohort: Cohort) -> list[Finding]:
    """A network learns reversed labels as readily as true ones, and calls the healthy severe."""
    rows = cohort.one_per_patient
    ranks = cohort.ranks[rows]
    binding = [sum(cohort.scans[row].sbr[f"putamen_{side}"] for side in SIDES) for row in rows]
    if len(set(ranks)) < 2 or len(set(binding)) < 3:
        return []
    rise = stats.spearmanr(ranks, binding, alternative="greater")
    if rise.pvalue > _REVERSAL_SIGNIFICANCE and rise.statistic < _PLAINLY_REVERSED:
        return []
    names = cohort.scale.names
    reason = (
        f"Binding rises with the grade (Spearman {rise.statistic:.2f}), so the labels seem to be "
        f"reversed: '{names[0]}' must be the healthiest. List the labels from normal upward with "
        f"--scale, such as --scale {','.join(reversed(names))}, or --scale "
        f"{','.join(map(str, reversed(range(len(names)))))} if they are numbers."
    )
    return [Finding("", "error", reason)]


def telltale_sites(survey: Survey) -> list[Finding]:
    """A network can learn a site's camera instead of the disease, if the two go together."""
    cases = [
        (survey.labels[at].site, survey.ranks[at])
        for at in survey.one_per_patient
        if survey.labels[at].site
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
