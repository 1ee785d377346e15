"""What a result rests on, and whether it replaces an earlier one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from spectgrade.flags import Code
from spectgrade.results.result import ScanResult, has_flag
from spectgrade.storage.files import fingerprint

DICOM_KINDS = ("picture", "numbers", "pdf")
Reference = list[str]
"""A DICOM object's study, series, class and instance UID."""

_CHANGES = {
    "image": "the scan's pixels or its orientation have changed",
    "details": "the patient's or the study's details have changed",
    "alignment": "its alignment was changed",
    "sides": "its sides were stated anew",
    "age": "the patient's age has changed",
    "site": "its site has changed",
    "technique": "the patient's sex or the technique was stated anew",
    "filing": "it is filed under another patient or date",
    "names": "names are now shown or hidden",
}
_SAME_RATIO = 0.02


@dataclass(frozen=True)
class Conclusion:
    """A reader's own words on a result, which the reports carry apart from the model's."""

    reader: str
    findings: str
    conclusion: str
    made: str

    @property
    def heading(self) -> str:
        return f"Read and finalised by {self.reader}, {self.made[:10]}"


@dataclass(frozen=True)
class Version:
    """One of an examination's results, as the PACS tells them apart."""

    basis: dict[str, str] = field(default_factory=dict)
    """Fingerprints of what the result rests on. An earlier release's lacks some."""
    seed: str = ""
    """What its objects' UIDs are derived from."""
    made: str = field(default_factory=lambda: datetime.now().isoformat())
    why: str = ""
    """Why it replaces an earlier result. Empty if it does not."""
    objects: dict[str, Reference] = field(default_factory=dict)
    """Its DICOM objects, by their kind."""
    replaced: list[dict[str, Reference]] = field(default_factory=list)
    """Those of all the earlier versions, since any of them may be the PACS's latest."""

    @property
    def statement(self) -> str:
        return f"This result replaces an earlier one, since {self.why}." if self.why else ""


def next_version(
    earlier: tuple[Version, ScanResult] | None,
    result: ScanResult,
    basis: Mapping[str, object],
    source: object,
) -> Version:
    """Give the earlier version if nothing has changed, or else one that replaces it.

    `source` tells the scan and its grader from all others. With it the same work gives the same
    UIDs in any folder, while a return to an earlier state gives new ones.
    """
    keys = {name: fingerprint(value) for name, value in basis.items()}
    ratios = {name: round(value, 2) for name, value in result.sbr.items()}
    seed = fingerprint([source, keys, result.status, result.grade, result.flags, ratios])
    if earlier is None:
        return Version(keys, seed)
    version, before = earlier
    changes = [_CHANGES[name] for name, key in keys.items() if version.basis.get(name, key) != key]
    if not changes and before.grade == result.grade and _same_outcome(before, result):
        return replace(version, basis=keys, seed=version.seed or seed)
    why = " and ".join(changes) or "the scan now gives another result"
    return Version(
        keys,
        fingerprint([seed, version.seed, version.objects]),
        why=why if before.sbr or version.objects else "",
        replaced=list(filter(None, [*version.replaced, version.objects])),
    )


def same_ratios(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    """Whether two measurements are of one scan, as far as processors and releases agree."""
    return bool(first) == bool(second) and all(
        math.isclose(first[name], second[name], abs_tol=_SAME_RATIO)
        for name in first.keys() & second.keys()
    )


def _same_outcome(before: ScanResult, result: ScanResult) -> bool:
    same_flags = before.flags == result.flags or has_flag(before, Code.EARLIER_RELEASE)
    return before.status == result.status and same_flags and same_ratios(before.sbr, result.sbr)


def dicom_files(stem: str) -> list[str]:
    return [f"dicom/{stem}.{kind}.dcm" for kind in DICOM_KINDS]
