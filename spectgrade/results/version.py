"""What a result rests on, and whether it replaces an earlier one."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime
from typing import Any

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
    number: int = 0
    """How often the result has changed. A conclusion makes a new version of the same result."""
    conclusion: Conclusion | None = None
    lost_conclusion: bool = False
    """Whether an earlier result had a conclusion, which nobody has given again."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Version":
        own = stored["conclusion"]
        return replace(cls(**stored), conclusion=Conclusion(**own) if own else None)

    @property
    def image(self) -> str:
        return self.basis.get("image", "")

    @property
    def statement(self) -> str:
        replaces = f"This result replaces an earlier one, since {self.why}." if self.why else ""
        again = "A reader's conclusion was for an earlier result: read it again."
        return f"{replaces} {again}".strip() if self.lost_conclusion else replaces

    def concluded(self, conclusion: Conclusion) -> "Version":
        seed, why = fingerprint([self.seed, astuple(conclusion)]), "a reader has finalised it"
        reissued = self.reissued(self.basis, seed, why)
        return replace(reissued, conclusion=conclusion, lost_conclusion=False)

    def reissued(self, basis: dict[str, str], seed: str, why: str) -> "Version":
        """Make a new version of the same result, which keeps its readings and its conclusion."""
        return replace(
            self.followed_by(basis, seed, why),
            number=self.number,
            conclusion=self.conclusion,
            lost_conclusion=self.lost_conclusion,
        )

    def followed_by(self, basis: dict[str, str], seed: str, why: str) -> "Version":
        return Version(
            basis,
            fingerprint([seed, self.seed, self.objects]),
            why=why,
            replaced=list(filter(None, [*self.replaced, self.objects])),
            number=self.number + 1,
            lost_conclusion=self.lost_conclusion or bool(self.conclusion),
        )


def next_version(
    earlier: tuple[Version, ScanResult] | None,
    result: ScanResult,
    basis: Mapping[str, object],
    source: object,
    moved_by: str = "",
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
    words = _CHANGES | ({"alignment": f"{moved_by} changed its alignment"} if moved_by else {})
    changes = [words[name] for name, key in keys.items() if version.basis.get(name, key) != key]
    is_same = before.grade == result.grade and _same_outcome(before, result)
    if is_same and not changes:
        return replace(version, basis=keys, seed=version.seed or seed)
    why = " and ".join(changes) or "the scan now gives another result"
    if not (before.sbr or version.objects):
        why = ""
    if is_same and changes == [_CHANGES["names"]]:  # New objects, of what has been read already.
        return version.reissued(keys, seed, why)
    return version.followed_by(keys, seed, why)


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
