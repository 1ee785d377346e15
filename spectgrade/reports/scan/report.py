"""What a scan's report says, whichever form it takes. It never says more than the evidence."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from spectgrade.flags import Code
from spectgrade.measurement.scan import Header, Refusal, Scan
from spectgrade.model.manifest import Manifest
from spectgrade.model.norms import Norms
from spectgrade.model.site_profiles import match_site
from spectgrade.reports import wording
from spectgrade.reports.brain_images import DEFAULT_COLOUR_MAP, z_picture
from spectgrade.results.result import ScanResult, has_flag
from spectgrade.results.rules import LOW_Z, is_unreliable, likeliest_grade, lower_side, rival_grades
from spectgrade.results.technique import technique_in_words
from spectgrade.results.uptake import findings
from spectgrade.results.version import Conclusion

_MEASURES = {
    "striatum": "Striatum",
    "caudate": "Caudate",
    "putamen": "Putamen",
    "anterior_putamen": "anterior",
    "posterior_putamen": "posterior",
    "putamen_to_caudate": "Putamen / caudate",
}
_SEXES = {"F": "female", "M": "male"}
_OTHER_TOOLS = {
    "occipital_sbr_striatum": "Striatum against the occipital lobe",
    "southampton_sbr": "Southampton SBR",
}


@dataclass(frozen=True)
class RatioCell:
    """One side's ratio, as text."""

    value: str
    of_normal: str
    z: str
    level: str
    low: bool


@dataclass(frozen=True)
class RatioRow:
    name: str
    is_part: bool
    right: RatioCell
    left: RatioCell
    normal: str
    asymmetry: str


@dataclass(frozen=True)
class ScanReport:
    result: ScanResult
    scan: Scan | Refusal
    manifest: Manifest | None
    """None if the scan was only measured."""
    show_names: bool = False
    replaces: str = ""
    """Says that it replaces an earlier result, and why. Empty for a first result."""
    made: date = field(default_factory=date.today)
    colour_map: str = DEFAULT_COLOUR_MAP
    conclusion: Conclusion | None = None

    @classmethod
    def of_result(cls, result: ScanResult, *, sides_known: bool) -> "ScanReport":
        """Report a result whose scan and model are not at hand."""
        return cls(result, Refusal(result.scan, (), Header(sides_known=sides_known)), None)

    @property
    def who(self) -> list[str]:
        header, age = self.scan.header, self.result.age
        named = {
            "{}": header.patient_name,
            "ID {}": header.identity.patient_id,
            "study date {}": header.identity.date,
            "accession {}": header.accession_number,
        }
        parts = [form.format(text) for form, text in named.items() if text and self.show_names]
        sex = _SEXES.get(self.scan.sex, "") if isinstance(self.scan, Scan) else ""
        return [*parts, *filter(None, [f"age {age:.0f}" if age else "", sex])]

    @property
    def unreliable(self) -> bool:
        return is_unreliable(self.result)

    @property
    def headline(self) -> str:
        result = self.result
        if result.status == "refused":
            return f"This scan was not {'graded' if result.model else 'measured'}"
        if has_flag(result, Code.OUT_OF_DISTRIBUTION):
            return "Review: this scan is unlike those that the model knows"
        if self.unreliable:
            return f"Review: the {'grade' if result.model else 'ratios'} may be wrong"
        if result.grade is None:
            return "Striatal binding ratios"
        if rivals := rival_grades(result):
            low, high = (result.scale[rank] for rank in rivals)
            return f"Borderline: {low} {'or' if rivals[1] - rivals[0] == 1 else 'to'} {high}"
        return f"Striatal uptake is graded {result.grade_name}"

    @property
    def summary(self) -> str:
        result = self.result
        if not self.manifest or result.grade_low is None or result.grade_high is None:
            return ""
        given = f"{result.grade_name} ({result.grade} on a scale of 0 to {len(result.scale) - 1})"
        if self.unreliable:
            return f"The model's grade is {given}. Its probabilities do not hold for this scan."
        grading = self.manifest.config.grading
        low, high = result.scale[result.grade_low], result.scale[result.grade_high]
        sentences = [
            f"The model's grade is {given}. The {100 * grading.coverage:g}% interval is "
            f"{f'{low} alone' if low == high else f'{low} to {high}'}, and the probability of an "
            f"abnormal grade is {wording.percent(result.p_abnormal or 0)}."
        ]
        if likeliest_grade(result) != result.grade:
            likeliest = result.scale[likeliest_grade(result)]
            sentences += [f"The most probable grade is {likeliest}.", wording.RULES[grading.rule]]
        if side := lower_side(result, sides_known=self.scan.header.sides_known):
            sentences.append(f"Putamen uptake is lower on the patient's {side}.")
        return " ".join(sentences)

    @property
    def notices(self) -> list[str]:
        notices = []
        if self.result.trained_on == "simulated":
            notices.append(wording.SIMULATED_MODEL)
        if self.scan.header.origin == "simulated":
            notices.append("This scan is simulated.")
        return [*notices, wording.RESEARCH_USE]

    @cached_property
    def norms(self) -> Norms | None:
        if not (self.manifest and self.result.z and isinstance(self.scan, Scan)):
            return None
        return match_site(self.manifest, self.scan.request.site, self.scan.identity).profile.norms

    @property
    def findings(self) -> str:
        """The sentences to dictate. A scan whose ratios may be wrong gets none."""
        if self.unreliable:
            return ""
        return " ".join(findings(self.result, sides_known=self.scan.header.sides_known))

    @cached_property
    def z_picture(self) -> tuple[np.ndarray, list[np.ndarray]] | None:
        if not (self.norms and isinstance(self.scan, Scan)):
            return None
        z_scores = self.norms.z_map(self.scan)
        return None if z_scores is None else z_picture(z_scores, self.scan.method)

    @property
    def rows(self) -> list[RatioRow]:
        expected = {}
        if self.norms and isinstance(self.scan, Scan):
            expected = self.norms.expected(self.result.age, self.scan.sex)
        rows = []
        for key, name in _MEASURES.items():
            normal = expected.get(key)
            right, left = (self._cell(f"{key}_{side}", normal) for side in ("right", "left"))
            asymmetry = self.result.ratios.get(f"asymmetry_{key}")
            rows.append(
                RatioRow(
                    name,
                    is_part=name.islower(),
                    right=right,
                    left=left,
                    normal="–" if normal is None else f"{normal:.2f}",
                    asymmetry="" if asymmetry is None else f"{asymmetry:.0f}%",
                )
            )
        return rows

    def _cell(self, name: str, normal: float | None) -> RatioCell:
        value, z = (self.result.sbr | self.result.ratios).get(name), self.result.z.get(name)
        if value is None or z is None or not normal:
            return RatioCell("–" if value is None else f"{value:.2f}", "–", "–", "", low=False)
        level = self.result.uptake.get(name, "")
        low = level != "normal" if level else z < LOW_Z
        return RatioCell(f"{value:.2f}", f"{value / normal:z.0%}", f"{z:+z.1f}", level, low)

    @property
    def paragraphs(self) -> dict[str, str]:
        """The small print, by heading."""
        paragraphs = {}
        if isinstance(self.scan, Scan):
            checks = "" if self.result.status == "review" else "No check raised a doubt."
            quality = f"{self.result.notes} {checks}".strip() or "See the reason for review."
            paragraphs = {"Quality": quality, "Technique": self._technique(self.scan)}
            paragraphs["Limits"] = wording.GRADE_LIMITS if self.manifest else wording.RATIO_LIMITS
        if manifest := self.manifest:
            steps = manifest.lineage
            adapted = f" and adapted on {steps[-1].scans}" if steps else ""
            paragraphs["Model"] = (
                f"{manifest.fingerprint}, trained on {sum(manifest.scans_per_grade)} scans "
                f"({manifest.trained_on}){adapted}."
            )
        return paragraphs

    def _technique(self, scan: Scan) -> str:
        ratios, identity = self.result.ratios, scan.identity
        placed = "aligned to MNI space automatically" if scan.moved else "already in MNI space"
        sentences = [
            technique_in_words(scan.technique) or "Tracer, activity and delay: not recorded.",
            f"Camera: {identity.camera or 'not recorded'}.",
            f"Reconstruction: {identity.reconstruction or 'not recorded'}.",
            f"{scan.grid}, {placed}. Ratios are to the cerebrum without its deep structures.",
        ]
        sentences += [
            f"{name}: right {ratios[f'{key}_right']:.2f}, left {ratios[f'{key}_left']:.2f}."
            for key, name in _OTHER_TOOLS.items()
            if {f"{key}_right", f"{key}_left"} <= ratios.keys()
        ]
        if self.norms:
            # "For", since a small site may borrow the pooled norms.
            site = f" for the site {self.result.site}" if self.result.site else ""
            sentences.append(
                f"Normal values{site} rest on {self.norms.patients} normals, so a z-score of −2 "
                f"is sure to ±{self.norms.z_margin(-2):.1f}."
            )
        return " ".join(sentences)
