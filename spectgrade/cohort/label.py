"""What a table says about one scan: its headings, its row, and several readers' votes."""

import logging
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from statistics import median_high, median_low
from typing import Any

import numpy as np

from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.readers.raw_scan import Technique
from spectgrade.scale import Scale
from spectgrade.tables.columns import Record

log = logging.getLogger(__name__)

_PATIENT = ("patient", "patient_id", "participant_id", "participant", "subject", "subject_id")
_PATIENT_NUMBER = ("patno", "patient_no", "patient_number", "subject_no", "pid", "record_id")

PATIENT_HEADINGS = (*_PATIENT, *_PATIENT_NUMBER)
SCAN_HEADINGS = (
    *("filename", "scan", "file", "path", "filepath", "image", "scan_name", "scan_id"),
    *("image_id", "image_data_id", "volume", "id", *_PATIENT, "name", *_PATIENT_NUMBER),
)
GRADE_HEADINGS = (
    *("target", "grade", "label", "class", "rating", "visual_grade", "score"),
    *("datscan_visintrp", "consensus", "consensus_grade", "final_grade"),
    *("consensus_read", "consensus_reading", "reader_consensus", "adjudicated"),
)
AGE_HEADINGS = ("age", "age_at_scan", "age_years", "age_at_visit")
SESSION_HEADINGS = (
    *("session_id", "session", "event_id", "visit_id", "visit", "timepoint"),
    *("redcap_event_name", "event_name", "event", "visit_name", "visit_code"),
)
DETAILS = {
    "patient": PATIENT_HEADINGS,
    "session": SESSION_HEADINGS,
    "age": AGE_HEADINGS,
    "site": ("site", "site_id", "centre", "center", "hospital", "cno"),
    "date": ("date", "scan_date", "study_date", "acq_date", "acq_time", "datscan_date"),
    "sex": ("sex", "gender"),
    "reader": ("reader", "rater", "observer", "reader_id", "rater_id", "reader_name", "rater_name"),
    "origin": ("origin",),
    "read_at": ("read_at",),
}
TECHNIQUE = {
    "dose": ("dose", "dose_mbq", "activity", "activity_mbq", "injected_dose", "injected_activity"),
    "delay": ("delay", "delay_h", "delay_hours", "uptake_time"),
    "drugs": ("drugs", "drug", "medication", "medications"),
}


READER_COLUMNS = ("reader*", "rater*", "observer*", "grade_reader*", "grade_rater*")

_SEXES = {"f": "female", "w": "female", "female": "female", "m": "male", "male": "male"}

_MISSING_IN_PANDAS = ("nan", "<NA>")
_MBQ_PER_UNIT = {"": 1, "mbq": 1, "mci": 37}
_HOURS_PER_UNIT = {"": 1, "h": 1, "hr": 1, "hrs": 1, "hours": 1, "min": 1 / 60, "minutes": 1 / 60}

FINGERPRINT_MARK = "fp-"
"""Keeps a spreadsheet from taking a fingerprint for a number."""
_UNNAMED = "unnamed"
CONSENSUS = "consensus"
"""As a reader's name or a heading, it gives the label, and is no vote."""
# Headings arrive in lower case, with only their letters and digits.
_COLUMN = re.compile(r"(?:grade)?(reader|rater|observer)(?!s$|id$|name$)(.+?)(?:grade|score)?")
_NUMBER_OR_LETTER = re.compile(r"\d+|[a-z]")
_NO_READINGS = re.compile(
    r"(conf(idence)?|certain(ty)?|count|agree(ment)?|notes?|comments?|time|date|years|quality)$"
    "|confidence|certainty|experience"
)
# What a spreadsheet leaves of a long number: the digits that it shows, its first 15, or an error.
_SPOILED_ID = re.compile(r"(?i)\d([.,]\d+e\+?|e\+)\d+|\d{15}0+|#+|#[a-z/0]+[!?]")
_NO_PATIENT = ("none", "unknown", "missing")


@dataclass(frozen=True)
class Label:
    scan: str
    text: str
    """The grade as written; empty if none was given."""
    rank: int | None
    """None if the text is empty or outside the scale."""
    place: str
    """Where the user can find it, for messages."""
    patient: str = ""
    rounded_id: str = ""
    """What stood for the patient, if a spreadsheet has rounded it. Several may then share it."""
    site: str = ""
    origin: str = ""
    age: float | None = None
    named_by_id: bool = False
    """Its scan column is headed `id`, and so might be a mere row number."""
    named_by_archive: bool = False
    """Its scan column is PPMI's `Image Data ID`, which renamed files may have lost."""
    session: str = ""
    """The visit, where `scan` names a patient."""
    date: str = ""
    """As written. Only its whole column tells the day from the month."""
    sex: str = ""
    reader: str = ""
    """Whose row this is, in a table with a row per reading."""
    read_at: str = ""
    """In UTC, so that a reader's later rows sort last. Empty if no time is stated."""
    blinded: bool | None = None
    content: str = ""
    """The fingerprint of the file that was read, where `view` wrote the row."""
    votes: tuple[tuple[str, int], ...] = ()
    """Each named reader's rank."""
    needs_scan: bool = True
    """False for a BIDS row without a grade of its own, which may be about an MRI."""
    patient_known: bool = False
    """Set on joining: something tells whose scan this is."""
    technique: Technique = field(default_factory=Technique)

    @property
    def sex_code(self) -> str:
        return sex_code(self.sex)


def sex_code(written: str) -> str:
    """Give F or M, or nothing for a word or a number that does not surely mean either."""
    return _SEXES.get(written.casefold(), "")[:1].upper()


def checked_age(age: float | None) -> float | None:
    if age is None or str(age) in _MISSING_IN_PANDAS:
        return None
    if not 1 <= (years := parse_number(str(age))) <= 120:
        raise SpectgradeError(f"age must be from 1 to 120 years; found {age!r}.")
    return years


def checked_sex(sex: str | None) -> str:
    if sex is None or str(sex) in (*_MISSING_IN_PANDAS, ""):
        return ""
    if not (code := sex_code(str(sex).strip())):
        raise SpectgradeError(f"sex must be F or M; found {sex!r}.")
    return code


def label_of(record: Record, table_name: str, scale: Scale) -> Label:
    written = record.cells.get("grade", "")
    rank = scale.rank_of_label(written)
    return replace(
        ungraded_label_of(record, table_name),
        text=record.get("grade") if rank is None else written,
        rank=rank,
        origin=record.get("origin").casefold(),
        reader=" ".join(record.get("reader").split()),
        read_at=_time(record.get("read_at")),
        content=record.get("filefingerprint").removeprefix(FINGERPRINT_MARK),
        blinded={"true": True, "false": False}.get(record.get("blinded").casefold()),
    )


def ungraded_label_of(record: Record, table_name: str) -> Label:
    """Read all that a row says but the grade and the origin."""
    scan, patient = record.cells.get("scan", ""), record.get("patient")
    is_rounded = _SPOILED_ID.fullmatch(patient)
    return Label(
        scan=scan,
        text="",
        rank=None,
        place=f"{table_name}, row {record.row}",
        patient="" if is_rounded or patient.casefold() in _NO_PATIENT else patient,
        rounded_id=patient if is_rounded else "",
        site=record.get("site"),
        age=_age(record.get("age"), record.unit("age")),
        named_by_id=record.cells.get("id") == scan,
        named_by_archive=record.cells.get("imagedataid") == scan,
        session=record.get("session"),
        date=record.get("date"),
        sex=_SEXES.get(record.get("sex").casefold(), record.get("sex")),
        technique=Technique(
            activity_mbq=_amount(record, "dose", _MBQ_PER_UNIT),
            delay_hours=_amount(record, "delay", _HOURS_PER_UNIT),
            drugs=record.get("drugs"),
        ),
    )


def about_rounded_ids(labels: Sequence[Label]) -> str:
    if not (rounded := [label for label in labels if label.rounded_id]):
        return ""
    return (
        f"A spreadsheet has rounded or lost {len(rounded)} patient IDs, such as "
        f"{rounded[0].rounded_id} ({rounded[0].place}), so they are not used. Format that column "
        "as text, and fill it in again from its source."
    )


def _amount(record: Record, name: str, units: Mapping[str, float]) -> float | None:
    """Read an amount such as 185, 5 mCi or 3:30, in the first of the `units`."""
    written = record.get(name)
    if clock := re.fullmatch(r"(\d+):(\d\d)(:\d\d)?", written):
        return int(clock[1]) + int(clock[2]) / 60
    number, unit = re.findall(r"^([\d.,]*)\s*(.*)", written.casefold())[0]
    amount = parse_number(number) * units.get(unit or record.unit(name), math.nan)
    return amount if amount > 0 else None


def site_key(site: str) -> tuple[str, ...]:
    """Reduce a site's name to plain letters and numbers, so that its spellings are equal."""
    plain = unicodedata.normalize("NFKD", site.casefold()).translate(str.maketrans("øłđı", "oldi"))
    pieces = re.findall(r"\d+|[^\W\d_]", re.sub(r"(?<=\d)[.,]0+$", "", plain))
    return tuple(piece.lstrip("0") for piece in pieces) or (site,)


def _time(written: str) -> str:
    try:
        return datetime.fromisoformat(written).astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        return ""


def _age(written: str, unit: str) -> float | None:
    # BIDS caps ages at 89+, to protect the few who are older.
    bare = re.sub(r"(?i)^[>≥]=?|\+? *(y|yrs?|years?)?$", "", unicodedata.normalize("NFKC", written))
    age = parse_number(bare) / (12 if unit.startswith("mo") else 1)
    return age if 1 <= age <= 120 else None


def reader_columns(records: Sequence[Record], scale: Scale) -> dict[str, str]:
    """Map readers' columns to their names, and name the others that might be such."""
    headings, columns, doubtful = records[0].headings if records else {}, {}, []
    used = {headings[name] for name in ("scan", "grade", *DETAILS) if name in headings}
    for key, heading in headings.items():
        if heading in used or key in ("first reader", "truegrade"):  # An alias; the simulator's.
            continue
        parts = _COLUMN.fullmatch(key)
        # A formula with no value is an error only under a reader's heading.
        readable = (one for one in records if parts or key not in one.uncalculated)
        cells = list(filter(None, (one.get(key) for one in readable)))
        grades = sum(scale.rank_of_label(cell) is not None for cell in cells)
        holds_grades = bool(cells) and 2 * grades >= len(cells)
        is_remark = _NO_READINGS.search(key) or re.sub(r"(?<=\d)[a-z]+$", "", key) in columns
        if parts and _NUMBER_OR_LETTER.fullmatch(parts[2]):
            columns[key] = f"{parts[1]} {parts[2].upper()}"
        elif parts and holds_grades and not is_remark:
            columns[key] = f"{parts[1]} {parts[2].capitalize()}"
        elif holds_grades or (parts and cells):
            doubtful.append((heading, bool(parts)))
    for heading, is_headed_so in doubtful:
        if columns or is_headed_so:
            log.warning(
                "The column '%s' is not taken for a reader's grades. If it holds some, head it "
                "like 'reader 3' or 'consensus'.",
                heading,
            )
    return columns


def with_column_votes(label: Label, record: Record, columns: dict[str, str], scale: Scale) -> Label:
    """Add the readers' columns as votes. Without a grade column, their median is the grade."""
    votes = []
    for key, reader in columns.items():
        rank = scale.rank_of_label(record.cells[key])
        if rank is not None:
            votes.append((reader, rank))
        elif record.get(key) and not label.text:
            place = f"{label.place}, {reader}"
            return replace(label, text=record.get(key), rank=None, place=place)
        elif record.get(key):
            log.warning(
                "%s, %s: '%s' is no grade, and is left out.", label.place, reader, record.get(key)
            )
    label = replace(label, votes=tuple(votes))
    return label if label.text or not votes else _with_median(label, scale)


def with_row_votes(label: Label, rows: Sequence[Label], scale: Scale) -> Label:
    """Combine the readers' rows about one scan, none of whom contradicts themselves."""
    graded = [row for row in rows if row.text]
    if not any(row.reader for row in graded):
        return label
    if unusable := [row for row in graded if row.rank is None]:
        return unusable[0]
    votes = {row.reader or _UNNAMED: row.rank or 0 for row in graded}
    agreed = [votes.pop(reader) for reader in list(votes) if reader.casefold() == CONSENSUS]
    details: dict[str, Any] = {
        name: next(filter(None, (getattr(row, name) for row in rows)), getattr(label, name))
        for name in ("age", "site", "sex")
    }
    label = replace(label, votes=tuple(votes.items()), **details)
    if agreed:
        return replace(label, rank=agreed[0], text=scale.names[agreed[0]])
    return _with_median(label, scale)


def _with_median(label: Label, scale: Scale) -> Label:
    rank = median_high(rank for _, rank in label.votes)
    return replace(label, rank=rank, text=scale.names[rank])


def soft_targets(labels: Sequence[Label], n_grades: int) -> np.ndarray | None:
    """Return each scan's shares of the votes, or of a contrary consensus. None if all agree."""
    targets = np.zeros((len(labels), n_grades))
    for row, label in zip(targets, labels, strict=True):
        ranks = [rank for _, rank in label.votes]
        if not ranks or not median_low(ranks) <= (label.rank or 0) <= median_high(ranks):
            ranks = [label.rank or 0]
        row += np.bincount(ranks, minlength=n_grades) / len(ranks)
    return targets if (targets.max(axis=1, initial=0) < 1).any() else None
