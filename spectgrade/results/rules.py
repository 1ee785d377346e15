"""The rules for what results show: a close call, a side, and a change between a patient's scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.cohort.patients import MAX_EXAMINATIONS
from spectgrade.flags import Code
from spectgrade.results.result import Entry, ScanResult, has_flag
from spectgrade.results.uptake import weaker_putamen

LOW_Z = -2
_CLOSE_CALLS = {
    Code.BORDERLINE.key,
    Code.FINDINGS_DISAGREE.key,
    Code.PARTS_DISAGREE.key,
    Code.WIDE_INTERVAL.key,
}

# The upper ends of the published ranges: 5-12% between test and retest, and 4-6.7% a decade.
TEST_RETEST = 0.12
AGEING_PER_YEAR = 0.0067
# A low ratio's noise does not shrink with it.
LEAST_CHANGE = 0.1
_LEAST_YEARS_FOR_A_RATE = 0.25
_LEAST_RATIO_FOR_A_SHARE = 0.15
# Ages are whole years, so two scans' years of birth can differ by this much.
_AGE_SLACK_YEARS = 2
_DAYS_PER_YEAR = 365.25
_REGIONS = ("caudate", "putamen", "posterior_putamen")


def is_unreliable(result: ScanResult) -> bool:
    """Whether something is wrong with a measured scan or its model, beyond a close call."""
    return result.status == "review" and not _CLOSE_CALLS.issuperset(result.flags)


def may_be_no_datscan(result: ScanResult) -> bool:
    doubts = (Code.FAINT_STRIATUM, Code.POOR_HEAD_FIT, Code.PET_TRACER, Code.ENERGY_WINDOW)
    return has_flag(result, *doubts)


def likeliest_grade(result: ScanResult) -> int:
    return result.probabilities.index(max(result.probabilities))


def rival_grades(result: ScanResult) -> tuple[int, int] | None:
    """Give the lowest and the highest grade of a close call, or None if the grade is clear."""
    grades, highest = {result.grade or 0, likeliest_grade(result)}, len(result.scale) - 1
    if result.status == "review":  # Normal or abnormal is in doubt, or all grades are open.
        grades |= {0, highest if (result.grade_low, result.grade_high) == (0, highest) else 1}
    return (min(grades), max(grades)) if len(grades) > 1 else None


def lower_side(result: ScanResult, *, sides_known: bool) -> str:
    """Name the side with less uptake, in a scan that is probably abnormal and can be trusted."""
    is_abnormal = (result.p_abnormal or 0) >= 0.5 or (result.grade and result.status == "graded")
    if is_unreliable(result) or not sides_known or not is_abnormal:
        return ""
    return weaker_putamen(result)


@dataclass(frozen=True)
class Change:
    """One ratio in a patient's first scan and in their last."""

    before: float
    after: float
    years: float | None

    @property
    def share(self) -> float | None:
        return self.after / self.before - 1 if self.before >= _LEAST_RATIO_FOR_A_SHARE else None

    @property
    def share_per_year(self) -> float | None:
        if self.share is None or (self.years or 0) < _LEAST_YEARS_FOR_A_RATE:
            return None
        return self.share / (self.years or 1)

    @property
    def verdict(self) -> str:
        if self.years is None:
            return ""
        noise = max(TEST_RETEST * self.before, LEAST_CHANGE)
        if self.before - self.after > noise + AGEING_PER_YEAR * self.years * self.before:
            return "fall"
        return "rise" if self.after - self.before > noise else "within"


class FollowUp:
    """One patient's scans in date order, and whether they changed by more than noise and age."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.refused = [entry for entry in entries if not entry.result.sbr]
        measured = [entry for entry in entries if entry.result.sbr]
        times = _times(measured)
        order = sorted(range(len(measured)), key=lambda at: times[at] if times else at)
        self.entries = [measured[at] for at in order]
        self.years = [times[at] - min(times) for at in order] if times else []
        """Since the first scan. Empty if the scans' order is unknown."""

    @property
    def people_differ(self) -> bool:
        """Whether the scans' headers state different birth dates or sexes."""
        everyone = [*self.entries, *self.refused]
        stated = ({one.birth_date for one in everyone}, {one.sex for one in everyone})
        return any(len(values - {""}) > 1 for values in stated)

    @property
    def why_not_compared(self) -> str:
        dated = [one for one in self.entries if one.day and one.result.age]
        births = [(one.day or 0) / _DAYS_PER_YEAR - (one.result.age or 0) for one in dated]
        examinations = len({entry.day or entry.digest for entry in self.entries})
        if len(self.entries) < 2:
            return "There is no other measured scan of this patient to compare with."
        if self.people_differ:
            return (
                "These scans share a patient ID, but their birth dates or sexes differ, so they "
                "may be several people's. They are not compared."
            )
        if examinations > MAX_EXAMINATIONS or (births and np.ptp(births) > _AGE_SLACK_YEARS):
            return (
                "These scans share a patient ID, but their number or their ages show that they "
                "are several people's, as after anonymisation. They are not compared."
            )
        if not self.years:
            return "The scans' order is unknown. Give a date column, as YYYY-MM-DD, or their ages."
        if not self.years[-1]:
            return "The scans are of one date, so they differ by technique and not by time."
        return ""

    @property
    def cameras_differ(self) -> bool:
        return len({protocol_of(entry) for entry in self.entries}) > 1

    @property
    def is_judged(self) -> bool:
        return not (self.why_not_compared or self.cameras_differ)

    @property
    def changes(self) -> dict[tuple[str, str], Change]:
        first, last = self.entries[0].result.sbr, self.entries[-1].result.sbr
        years = self.years[-1] if self.is_judged else None
        return {
            (region, side): Change(first[f"{region}_{side}"], last[f"{region}_{side}"], years)
            for region in _REGIONS
            for side in ("right", "left")
        }

    @property
    def cautions(self) -> list[str]:
        cautions = []
        if self.cameras_differ:
            cautions.append(
                "The cameras or reconstructions differ. That alone can move the ratios by up to a "
                "half, so a change may not be the patient's."
            )
        if not all(entry.sides_known for entry in self.entries):
            cautions.append("Left and right are not certain in every scan.")
        if any(entry.result.status == "review" for entry in self.entries):
            cautions.append("A scan is marked for review: read its report first.")
        return cautions

    @property
    def headline(self) -> str:
        if self.why_not_compared:
            return "This patient's scans"
        verdicts = {change.verdict for change in self.changes.values()}
        if self.cameras_differ:
            return "The cameras differ, so a change cannot be judged"
        if "rise" in verdicts:
            return "Some ratios have risen beyond test-retest variation: check the technique"
        if "fall" in verdicts:
            return "Binding has fallen beyond test-retest variation and ageing"
        return "No change beyond test-retest variation and ageing"


def protocol_of(entry: Entry) -> str:
    identity = entry.result.identity
    return ", ".join(filter(None, [entry.site, identity.camera, identity.reconstruction]))


def _times(entries: Sequence[Entry]) -> list[float]:
    """Place the scans in time, in years, by their dates or else by their ages."""
    days = [entry.day / _DAYS_PER_YEAR for entry in entries if entry.day]
    ages = [entry.result.age for entry in entries if entry.result.age]
    return next((times for times in (days, ages) if len(times) == len(entries)), [])
