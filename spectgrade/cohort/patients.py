"""Which scans are one patient's, so that they stay in one fold."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import scipy

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.label import Label, site_key
from spectgrade.cohort.label_tables import rank_of_folder
from spectgrade.cohort.matching import PPMI_NAME, name_parts
from spectgrade.readers.raw_scan import Identity
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint

_BIDS_PARTICIPANT = re.compile(r"(?<![^/\\])sub-[A-Za-z0-9+]+")
_PLACEHOLDER = re.compile(
    r"(anon[a-z]*+|de.?id[a-z]*+|unknown|none|null|n/?a|no|removed|redacted|hidden|dummy|default"
    r"|test|patient|subject|id|[0x\W_])*|12345(6|67|678|6789)?"
)
_MAX_FOR_THE_ONLY_ID = 3

_Folder = tuple[str, ...]

MAX_EXAMINATIONS = 10
"""More than anyone has of one patient."""
_MAX_UNDER_A_WORD = 4
_KINDS = (
    "scans?|images?|imgs?|data(sets?)?|files|nifti|nii|dicoms?|dcm|analyze|mni|native|raw|aligned"
    "|spect|pet|nm|dat|datscans?|recon(struct[a-z]*)?|exports?|(pre)?processed|normali[sz]ed"
    "|train(ing)?|test(ing)?|val(id(ation)?)?|fold|batch|part|set|group|cohort|all|new|old|other"
    "|patients|subjects|cases|controls|healthy|abnormal|ppmi"
)
_VISITS = r"ses-.*|session|visit|v(?=\d)|bl|sc|baseline|follow[ _-]?up|fu|year|month|tp|time"
_DATE = r"(19|20)\d\d([_.-]?[01]\d[_.-]?[0-3]\d.*|[_.-][01]\d)"
# A word with a long number, such as scan0042 or PPMI_3001, names one case and sorts nothing.
_SORTING = re.compile(rf"(({_KINDS}|{_VISITS})[\W_]*\d{{0,2}}[\W_]*){{1,3}}|{_DATE}")
_YEAR = re.compile(r"(19|20)\d\d")
_SITE = re.compile(r"site|cent(re|er)|hospital|clinic|scanner|camera")


def with_patients(
    labels: Mapping[str, Label],
    row_folders: Mapping[str, str],
    identities: Mapping[str, Identity],
    scale: Scale,
) -> dict[str, Label]:
    """Give each label a patient: the table's or BIDS's, or else by what the scans share.

    `row_folders` is the same for the scans of a folder that one row names.
    """
    headers = {scan: identities.get(scan, Identity()) for scan in labels}
    examinations = {scan: header.study_uid or scan for scan, header in headers.items()}
    stated = {
        scan: name
        for scan, label in labels.items()
        if (name := label.patient or patient_in_path(scan))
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
    unknown = sum(not label.patient_known for label in labels)
    if len(labels) < 2 or not unknown:
        return []
    which = f"{unknown} of {len(labels)} scans have no known patient"
    reason = (
        f"{'Nothing identifies the patients' if unknown == len(labels) else which}, so each such "
        "scan counts as a different person's. If anyone has several scans, they can fall into "
        "different folds and flatter the evaluation. Give every scan a cell in a patient column."
    )
    return [Finding("", "warning", reason)]


def _patient_ids(
    labels: Mapping[str, Label], headers: Mapping[str, Identity], examinations: Mapping[str, str]
) -> dict[str, str]:
    """Collect DICOM's patient IDs, per site, less the constants that anonymisers write."""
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
    """Drop the groups that are known to hold several patients."""
    members = _values_by_group(groups, patients)
    return {scan: group for scan, group in groups.items() if len(members[group]) < 2}


def _values_by_group(groups: Mapping[str, str], values: Mapping[str, str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for scan in groups.keys() & values.keys():
        found[groups[scan]].add(values[scan])
    return found


def patient_in_path(scan: str) -> str:
    in_ppmi = [named[1] for named in map(PPMI_NAME.fullmatch, name_parts(scan)) if named]
    return next(iter(_BIDS_PARTICIPANT.findall(scan) + in_ppmi), "")


def patient_code(identity: Identity) -> str:
    """Name a patient by a code for their DICOM PatientID, which is safe to show."""
    patient_id = identity.patient_id.casefold()
    return "" if _PLACEHOLDER.fullmatch(patient_id) else f"id-{fingerprint(patient_id)[:10]}"


def patient_folders(
    labels: Mapping[str, Label], examinations: Mapping[str, str], scale: Scale
) -> dict[str, str]:
    """Name the patient of each scan that lies in a patient's folder."""
    folders = {scan: tuple(re.split(r"[/\\]", scan.casefold())[:-1]) for scan in labels}
    grades = _grade_folders(folders, labels, scale)
    inside: dict[_Folder, list[str]] = defaultdict(list)
    for scan, path in folders.items():
        for depth, name in enumerate(path, 1):
            is_site = _SITE.search(name) or site_key(name) == site_key(labels[scan].site)
            if not (is_site or name in grades or _SORTING.fullmatch(name)):
                inside[path[:depth]].append(scan)
    sizes = {folder: len({examinations[s] for s in scans}) for folder, scans in inside.items()}
    # Folders side by side are of one kind: beside a large site lies a small site, not a patient.
    largest: dict[_Folder, int] = defaultdict(int)
    for folder, size in sizes.items():
        largest[folder[:-1]] = max(largest[folder[:-1]], size)
    numbered_children = Counter(
        folder[:-1] for folder in inside if _has_number(folder) and not _YEAR.fullmatch(folder[-1])
    )
    patients: dict[str, str] = {}
    for folder in sorted(inside, key=len):
        if _has_number(folder):
            fits = largest[folder[:-1]] <= MAX_EXAMINATIONS
        else:
            fits = largest[folder[:-1]] <= _MAX_UNDER_A_WORD and numbered_children[folder] < 2
        if fits and len(inside[folder]) < len(labels):
            for scan in inside[folder]:
                patients.setdefault(scan, _patient_name(folder, grades))
    return patients


def _grade_folders(
    folders: Mapping[str, _Folder], labels: Mapping[str, Label], scale: Scale
) -> set[str]:
    ranks = {name: rank_of_folder(name, scale) for path in folders.values() for name in path}
    named = {name for name, rank in ranks.items() if rank is not None}
    # Folders 1, 2 and 3 are patients, unless each holds that very grade.
    outermost = {scan: next(filter(named.__contains__, path), "") for scan, path in folders.items()}
    numbers_are_grades = all(
        ranks[name] == labels[scan].rank for scan, name in outermost.items() if name
    )
    words = {name for name in named if not name.isdigit()}
    return words | (named & set(outermost.values())) if numbers_are_grades else words


def _has_number(folder: _Folder) -> bool:
    return any(map(str.isdigit, folder[-1]))


def _patient_name(folder: _Folder, grades: set[str]) -> str:
    """Name a folder's patient: baseline/P1 is followup/P1, but mild/001 is not severe/001."""
    counted = re.fullmatch(r"\d{1,3}", folder[-1])
    if counted and grades.intersection(folder[:-1]):
        return "/".join(folder)
    return "/".join(name for name in folder if not (name in grades or _SORTING.fullmatch(name)))
