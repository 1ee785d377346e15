"""The result for one scan, and its row in grades.csv."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from spectgrade.flags import MAY_PASS, Code, Flag, reason_for
from spectgrade.geometry.atlas import REGION_NAMES, SIDES
from spectgrade.measurement.crop import packed_slab
from spectgrade.measurement.ratios import OTHER_SBR_NAMES, RATIO_NAMES, derived_ratios
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.readers.raw_scan import Identity
from spectgrade.results.technique import technique_notes
from spectgrade.storage.files import fingerprint

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_TEXT_COLUMNS = [
    *("scan", "status", "grade_name", "alignment", "reason", "flags", "notes"),
    *("model", "trained_on", "site", "training_mix"),
    *(f"uptake_{region}" for region in REGION_NAMES),
]
_LATER_MEASURES = (
    "asymmetry_posterior_putamen",
    *(f"quality_{name}" for name in ("resolution", "noise", "core", "air", "counts")),
)


@dataclass(frozen=True, kw_only=True)
class ScanResult:
    """One row of grades.csv or measures.csv. A refused scan has only a reason.

    `probabilities` holds `p_0`, `p_1`, ...; `sbr`, `z` and `uptake` have keys like "putamen_left";
    `quality` has keys like "noise"; and `ratios` has keys like "asymmetry_putamen" and
    "southampton_sbr_left". `flags` holds the codes, such as "turned_over", that `reason` words.

    Three attributes have no column: the model's `scale`, and the `identity` and `pose` of `Scan`.

    >>> (result,) = spectgrade.grade("model", "patient.dcm")
    >>> result.grade_low <= result.grade <= result.grade_high
    True
    """

    scan: str
    status: Literal["graded", "measured", "review", "refused"]
    grade: int | None = None
    grade_name: str | None = None
    probabilities: list[float] = field(default_factory=list)
    p_abnormal: float | None = None
    severity: float | None = None
    grade_low: int | None = None
    grade_high: int | None = None
    sbr: dict[str, float] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)
    z: dict[str, float] = field(default_factory=dict)
    age: float | None = None
    alignment: Literal["as given", "automatic"] | None = None
    reason: str = ""
    flags: tuple[str, ...] = ()
    notes: str = ""
    model: str
    trained_on: str
    site: str = ""
    training_mix: list[float] = field(default_factory=list)
    percent_of_expected: float | None = None
    uptake: dict[str, str] = field(default_factory=dict)
    quality: dict[str, float] = field(default_factory=dict, compare=False)
    scale: tuple[str, ...] = field(default=(), repr=False, compare=False)
    identity: Identity = field(default_factory=Identity, repr=False, compare=False)
    pose: list[list[float]] | None = field(default=None, repr=False, compare=False)
    slab: str = field(default="", repr=False, compare=False)
    """For `plot`. Its form may change."""

    def plot(self) -> "Figure":
        """Draw the striata, the probabilities and the binding ratios in a new figure of pyplot's.

        >>> len(spectgrade.Model.load("model").grade("patient.dcm").plot().axes) > 1
        True
        """
        from spectgrade.reports.notebook import plot_result

        return plot_result(self)

    def _repr_html_(self) -> str:
        from spectgrade.reports.notebook import result_html

        return result_html(self)


def measured_result(scan: Scan | Refusal) -> ScanResult:
    """Give the part of a result that needs no model."""
    result = ScanResult(
        scan=scan.name, status="refused", model="", trained_on="", identity=scan.identity
    )
    if isinstance(scan, Scan):
        result = replace(
            result,
            status="review" if scan.flags else "measured",
            sbr=scan.sbr,
            ratios=derived_ratios(scan.sbr) | scan.other_sbr,
            age=scan.age,
            alignment="automatic" if scan.moved else "as given",
            notes=" ".join([*scan.notes, *technique_notes(scan.technique)]),
            quality={name: value for name, value in scan.quality.items() if math.isfinite(value)},
            pose=scan.pose.tolist(),
            slab=packed_slab(scan.crop, scan.method),
        )
    return with_flags(result, scan.flags)


def with_flags(result: ScanResult, flags: Sequence[Flag]) -> ScanResult:
    """Set a result's codes and its reason, which always go together."""
    return replace(result, flags=tuple(flag.code.key for flag in flags), reason=reason_for(flags))


def has_flag(result: ScanResult, *codes: Code) -> bool:
    return any(code.key in result.flags for code in codes)


def may_pass(result: ScanResult) -> bool:
    """Whether it is a refusal that another try may end."""
    return result.status == "refused" and has_flag(result, *MAY_PASS)


def has_known_sides(result: ScanResult) -> bool:
    return not has_flag(result, Code.SIDES_UNKNOWN, Code.TURNED_OVER)


def may_lack_slices(result: ScanResult) -> bool:
    doubts = (Code.STRIATUM_CUT_OFF, Code.REFERENCE_CUT_OFF)
    return result.status == "refused" or has_flag(result, *doubts)


def grade_columns(n_grades: int) -> list[str]:
    return [
        *("scan", "status", "grade", "grade_name"),
        *(f"p_{rank}" for rank in range(n_grades)),
        *("p_abnormal", "severity", "grade_low", "grade_high"),
        *(f"sbr_{region}" for region in REGION_NAMES),
        *RATIO_NAMES,
        *(f"z_{name}" for name in [*REGION_NAMES, *RATIO_NAMES] if name.endswith(SIDES)),
        *("age", "alignment", "reason", "notes", "model", "trained_on"),
        *OTHER_SBR_NAMES,
        *("site", "training_mix", "flags"),
        *_LATER_MEASURES,
        "percent_of_expected",
        *(f"uptake_{region}" for region in REGION_NAMES),
    ]


def measure_columns() -> list[str]:
    return [
        *("scan", "status"),
        *(f"sbr_{region}" for region in REGION_NAMES),
        *RATIO_NAMES,
        *("age", "alignment", "reason", "notes"),
        *OTHER_SBR_NAMES,
        "flags",
        *_LATER_MEASURES,
    ]


def grade_row(result: ScanResult) -> dict[str, Any]:
    return {
        **vars(result),
        **{f"p_{rank}": p for rank, p in enumerate(result.probabilities)},
        **{f"sbr_{region}": sbr for region, sbr in result.sbr.items()},
        **result.ratios,
        "flags": " ".join(result.flags),
        "training_mix": " ".join(map(str, result.training_mix)),
        **{f"z_{name}": z for name, z in result.z.items()},
        **{f"uptake_{name}": level for name, level in result.uptake.items()},
        **{f"quality_{name}": value for name, value in result.quality.items()},
    }


def table_columns(n_grades: int) -> list[str]:
    """List the columns of grades.csv or, if there are no grades, of measures.csv."""
    return grade_columns(n_grades) if n_grades else measure_columns()


def result_from_json(stored: Mapping[str, Any]) -> ScanResult:
    tuples = {name: tuple(stored.get(name, ())) for name in ("scale", "flags")}
    return ScanResult(**{**stored, **tuples, "identity": Identity(**stored.get("identity", {}))})


def grade_count(results: Sequence[ScanResult]) -> int:
    return max((len(result.scale or result.probabilities) for result in results), default=0)


def to_frame(results: ScanResult | Iterable[ScanResult]) -> "pd.DataFrame":
    """Results as a pandas DataFrame with the columns of grades.csv, and NaN for an empty number.

    >>> table = spectgrade.to_frame(spectgrade.grade("model", "patient.dcm"))
    >>> table.loc[0, ["scan", "trained_on"]].tolist()
    ['patient.dcm', 'simulated']
    """
    import pandas as pd  # Slow to import, and grading does not need it.

    listed = [results] if isinstance(results, ScanResult) else list(results)
    only_measured = bool(listed) and not any(result.model for result in listed)
    columns = measure_columns() if only_measured else grade_columns(grade_count(listed))
    frame = pd.DataFrame(map(grade_row, listed), columns=columns)
    for column in frame.columns.difference(_TEXT_COLUMNS):
        frame[column] = pd.to_numeric(frame[column])
    if listed:
        frame.attrs["scale"] = listed[0].scale  # For evaluate and plot_roc.
    return frame


@dataclass(frozen=True)
class Entry:
    """What a results folder keeps of a scan, to draw the pages that span several."""

    result: ScanResult
    thumbnail: str = ""
    origin: str = ""
    stem: str = ""
    """What the names of its reports and other files start with."""
    digest: str = ""
    """A fingerprint of the scan's content."""
    patient: str = ""
    """Safe to show: the user's own name for them, or a code. Empty if unknown."""
    site: str = ""
    """As a table or --site states it, whether or not the model knows it."""
    day: int | None = None
    """The study's date, as an ordinal."""
    sides_known: bool = True
    birth_date: str = ""
    sex: str = ""
    """Fingerprints of these two, filled in for a follow-up, to tell apart people with one ID."""

    @property
    def key(self) -> str:
        """What a reading is stored under: the same for as long as the scan is."""
        return fingerprint([self.result.scan, self.digest])

    @property
    def page(self) -> str:
        return f"reports/{self.stem}.html"

    @property
    def patient_page(self) -> str:
        return patient_page(self.patient) if self.patient else ""


def patient_page(patient: str) -> str:
    return f"patients/{fingerprint(patient.casefold())}.html"
