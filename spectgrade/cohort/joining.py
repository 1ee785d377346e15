"""Giving each scan its label, and accounting for every scan and label left over."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.labels import Label
from spectgrade.cohort.matching import Fit, ScanIndex
from spectgrade.errors import first_few
from spectgrade.scale import Scale

SYNTHETIC = "Synthetic scans are left out, since their parents would leak across folds."
UNLABELLED = "No label names this scan."
MISSING = "It has a label, but no scan has this name. Check the spelling, or remove the row."
_NO_GRADE = "Its label has no grade."


def join_labels(
    scans: Sequence[str],
    labels: Sequence[Label],
    scale: Scale,
    studies: Mapping[str, str] | None = None,
) -> tuple[dict[str, Label], list[Finding]]:
    """The usable label of each scan that has one, in the order of `scans`.

    `studies` names the examination of any scan whose header does.
    """
    index = ScanIndex(scans)
    claims: dict[str, list[tuple[Fit, Label]]] = defaultdict(list)
    owners = dict(studies or {})
    findings, disputed = [], set()
    for label in labels:
        match = index.match(label.scan)
        if match.ambiguous:
            reason = (
                f"{label.place} fits several scans ({first_few(match.scans, 3)}). "
                "Give the path with its folder and extension."
            )
            findings.append(Finding(label.scan, "error", reason))
            disputed.update(match.scans)
        elif match.scans and (rival := _rival(label, match.scans, index)):
            reason = (
                f"{label.place}: its id fits {match.scans[0]}, but its patient fits {rival}. "
                "Rename the column that names the scans to 'scan', and drop the heading 'id'."
            )
            findings.append(Finding(label.scan, "error", reason))
            disputed.update(match.scans)
        elif not match.scans:
            name = label.scan or label.place
            findings.append(_unusable(name, label, scale) or Finding(name, "refused", MISSING))
        else:
            for scan in match.scans:
                claims[scan].append((match.fit, label))
                if match.fit == Fit.CONTAINER:
                    owners[scan] = match.scans[0]
    joined = {}
    for scan in scans:
        if not claims[scan]:
            if scan not in disputed:
                findings.append(Finding(scan, "skipped", UNLABELLED))
        elif problem := _conflict(scan, claims[scan]) or _unusable(
            scan, _best(claims[scan]), scale
        ):
            findings.append(problem)
        else:
            patient = _patient(scan, claims[scan]) or owners.get(scan) or scan
            joined[scan] = replace(_best(claims[scan]), patient=patient)
    used = {label.place for scan in scans for label in _closest(claims[scan])}
    outfitted = {label.place: label for scan in scans for _, label in claims[scan]}
    findings += [
        Finding(label.scan, "refused", MISSING)
        for place, label in outfitted.items()
        if place not in used
    ]
    return joined, findings


def _rival(label: Label, scans: list[str], index: ScanIndex) -> str:
    """Another scan that the row would mean, if its id were only a row number."""
    others = index.match(label.patient).scans if label.named_by_id else []
    return "" if not others or set(others) & set(scans) else others[0]


def _patient(scan: str, claims: list[tuple[Fit, Label]]) -> str:
    """As a table states it, or else as a BIDS name does."""
    stated = [label.patient for _, label in [(Fit.EXACT, _best(claims)), *claims]]
    return next(filter(None, [*stated, *re.findall(r"(?<![^/])sub-[A-Za-z0-9]+", scan)]), "")


def _closest(claims: list[tuple[Fit, Label]]) -> list[Label]:
    """A scan's own row beats its folder's, or that of a namesake in another folder."""
    best = max((fit for fit, _ in claims), default=Fit.NONE)
    return [label for fit, label in claims if fit >= min(best, Fit.PATH)]


def _best(claims: list[tuple[Fit, Label]]) -> Label:
    return max(_closest(claims), key=lambda label: bool(label.text))


def _conflict(scan: str, claims: list[tuple[Fit, Label]]) -> Finding | None:
    graded = [label for label in _closest(claims) if label.text]
    if len({label.rank for label in graded}) < 2:
        return None
    both = " and ".join(f"'{label.text}' ({label.place})" for label in graded)
    return Finding(scan, "error", f"It has the conflicting labels {both}. Keep one.")


def _unusable(scan: str, label: Label, scale: Scale) -> Finding | None:
    if label.origin == "synthetic":
        return Finding(scan, "skipped", SYNTHETIC)
    if not label.text:
        return Finding(scan, "skipped", _NO_GRADE)
    if label.rank is None:
        return Finding(
            scan,
            "error",
            f"The grade '{label.text}' ({label.place}) is outside the scale {scale}. "
            "Correct it, or list your own grades with --scale.",
        )
    return None
