"""Telling a patient's own folder from one that sorts scans by kind, grade, site or visit."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from spectgrade.cohort.label import Label, site_key
from spectgrade.cohort.labels import rank_of_folder
from spectgrade.scale import Scale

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


def patient_folders(
    labels: Mapping[str, Label], examinations: Mapping[str, str], scale: Scale
) -> dict[str, str]:
    """For each scan that lies in a patient's folder, a name for that patient."""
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
    """baseline/P1 and followup/P1 are one patient. mild/001 and severe/001 are only counted so."""
    counted = re.fullmatch(r"\d{1,3}", folder[-1])
    if counted and grades.intersection(folder[:-1]):
        return "/".join(folder)
    return "/".join(name for name in folder if not (name in grades or _SORTING.fullmatch(name)))
