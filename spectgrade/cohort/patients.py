"""Which scans are one patient's, so that they stay in one fold."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import scipy

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.label import Label
from spectgrade.cohort.patient_folders import MAX_EXAMINATIONS, patient_folders
from spectgrade.readers.record import Identity
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint

_BIDS_PARTICIPANT = re.compile(r"(?<![^/\\])sub-[A-Za-z0-9+]+")
_PLACEHOLDER = re.compile(
    r"(anon[a-z]*+|de.?id[a-z]*+|unknown|none|null|n/?a|no|removed|redacted|hidden|dummy|default"
    r"|test|patient|subject|id|[0x\W_])*|12345(6|67|678|6789)?"
)
_MAX_FOR_THE_ONLY_ID = 3


def with_patients(
    labels: Mapping[str, Label],
    row_folders: Mapping[str, str],
    identities: Mapping[str, Identity],
    scale: Scale,
) -> dict[str, Label]:
    """A table's word or a BIDS name is final. Other scans are grouped by whatever they share.

    `row_folders` is the same for the scans of a folder that one row names.
    """
    headers = {scan: identities.get(scan, Identity()) for scan in labels}
    examinations = {scan: header.study_uid or scan for scan, header in headers.items()}
    stated = {
        scan: name
        for scan, label in labels.items()
        if (name := label.patient or next(iter(_BIDS_PARTICIPANT.findall(scan)), ""))
    }
    ids = _uncontradicted(_patient_ids(labels, headers, examinations), stated)
    folders = patient_folders(labels, examinations, scale)
    folders = _uncontradicted(_uncontradicted(folders, stated), ids)
    groups = scipy.cluster.hierarchy.DisjointSet(labels)
    for clue in (ids, folders, row_folders, examinations):
        first_with: dict[str, str] = {}
        for scan in labels.keys() & clue.keys():
            groups.merge(scan, first_with.setdefault(clue[scan], scan))
    names: dict[str, str] = {}
    for group in groups.subsets():
        name = min((stated[scan] for scan in group if scan in stated), default=min(group))
        names |= dict.fromkeys(group, name)
    known = {*stated, *ids, *folders, *row_folders}
    return {
        scan: replace(label, patient=stated.get(scan, names[scan]), patient_known=scan in known)
        for scan, label in labels.items()
    }


def unidentified_patients(labels: Sequence[Label]) -> list[Finding]:
    if len(labels) < 2 or any(label.patient_known for label in labels):
        return []
    reason = (
        "Nothing identifies the patients, so each scan counts as a different person's. If anyone "
        "has several scans, they can fall into different folds and flatter the evaluation. "
        "Add a patient column."
    )
    return [Finding("", "warning", reason)]


def _patient_ids(
    labels: Mapping[str, Label], headers: Mapping[str, Identity], examinations: Mapping[str, str]
) -> dict[str, str]:
    """DICOM's, less the constants that anonymisers write. An ID holds within its own site."""
    ids = {
        scan: f"{labels[scan].site}/{header.patient_id.casefold()}"
        for scan, header in headers.items()
        if not _PLACEHOLDER.fullmatch(header.patient_id.casefold())
    }
    examined = _values_by_group(ids, examinations)
    everyone_has_it = len(examined) == 1 and len(ids) == len(labels)
    most = _MAX_FOR_THE_ONLY_ID if everyone_has_it else MAX_EXAMINATIONS
    return {scan: patient for scan, patient in ids.items() if len(examined[patient]) <= most}


def _uncontradicted(groups: Mapping[str, str], patients: Mapping[str, str]) -> dict[str, str]:
    """Without the groups that are known to hold several patients."""
    members = _values_by_group(groups, patients)
    return {scan: group for scan, group in groups.items() if len(members[group]) < 2}


def _values_by_group(groups: Mapping[str, str], values: Mapping[str, str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for scan in groups.keys() & values.keys():
        found[groups[scan]].add(values[scan])
    return found


def patient_of(scan: str, stated: str, identity: Identity) -> str:
    """A name that is safe to show: the user's own, or a code for the DICOM PatientID."""
    if name := stated or next(iter(_BIDS_PARTICIPANT.findall(scan)), ""):
        return name
    patient_id = identity.patient_id.casefold()
    return "" if _PLACEHOLDER.fullmatch(patient_id) else f"id-{fingerprint(patient_id)[:10]}"
