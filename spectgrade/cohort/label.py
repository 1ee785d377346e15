"""What one row of a table says about a scan."""

import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime

from spectgrade.decimals import parse_number
from spectgrade.scale import Scale
from spectgrade.storage.tables import Record

_SEXES = {"f": "female", "w": "female", "female": "female", "m": "male", "male": "male"}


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
    """As YYYY-MM-DD, if it was written so: any other order of day and month is a guess."""
    sex: str = ""
    reader: str = ""
    """Whose row this is, in a table with a row per reading."""
    votes: tuple[tuple[str, int], ...] = ()
    """Each named reader's rank."""
    needs_scan: bool = True
    """False for a BIDS row without a grade of its own, which may be about an MRI."""
    patient_known: bool = False
    """Set on joining: something tells whose scan this is."""


def label_of(record: Record, table_name: str, scale: Scale) -> Label:
    written = record.cells.get("grade", "")
    rank = scale.rank_of_label(written)
    return replace(
        ungraded_label_of(record, table_name),
        text=record.get("grade") if rank is None else written,
        rank=rank,
        origin=record.get("origin").casefold(),
        sex=_SEXES.get(record.get("sex").casefold(), record.get("sex")),
        reader=" ".join(record.get("reader").split()),
    )


def ungraded_label_of(record: Record, table_name: str) -> Label:
    """All but the grade and the origin."""
    scan = record.cells.get("scan", "")
    return Label(
        scan=scan,
        text="",
        rank=None,
        place=f"{table_name}, row {record.row}",
        patient=record.get("patient"),
        site=record.get("site"),
        age=_age(record.get("age")),
        named_by_id=record.cells.get("id") == scan,
        named_by_archive=record.cells.get("imagedataid") == scan,
        session=record.get("session"),
        date=_date(record.get("date")),
    )


def site_key(site: str) -> tuple[str, ...]:
    """The same for every spelling: letters without their accents, and numbers by their value."""
    plain = unicodedata.normalize("NFKD", site.casefold()).translate(str.maketrans("øłđı", "oldi"))
    pieces = re.findall(r"\d+|[^\W\d_]", re.sub(r"(?<=\d)[.,]0+$", "", plain))
    return tuple(piece.lstrip("0") for piece in pieces) or (site,)


def _date(written: str) -> str:
    try:
        return datetime.fromisoformat(written).date().isoformat()
    except ValueError:
        return ""


def _age(written: str) -> float | None:
    # BIDS caps ages at 89+, to protect the few who are older.
    bare = re.sub(r"(?i)^[>≥]=?|\+? *(y|yrs?|years?)?$", "", unicodedata.normalize("NFKC", written))
    age = parse_number(bare)
    return age if 1 <= age <= 120 else None
