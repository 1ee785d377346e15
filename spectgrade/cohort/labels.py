"""A data set's labels: from a table, or from one subfolder per grade."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.storage.tables import Record, Table, read_table

_PATIENT = ("patient", "patient_id", "participant_id", "participant", "subject", "subject_id")
SCAN_HEADINGS = (
    *("filename", "scan", "file", "path", "filepath", "image", "scan_name", "scan_id"),
    *("image_id", "volume", "id", *_PATIENT, "name"),
)
AGE_HEADINGS = ("age", "age_at_scan", "age_years")
_REQUIRED = {
    "scan": SCAN_HEADINGS,
    "grade": ("target", "grade", "label", "class", "rating", "visual_grade", "score"),
}
_OPTIONAL = {
    "patient": (*_PATIENT, "patno", "patient_no", "patient_number", "subject_no", "pid"),
    "age": AGE_HEADINGS,
    "site": ("site", "site_id", "centre", "center", "hospital"),
}
_TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")
_BIDS_TABLE = "participants.tsv"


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


def find_table(data: Path) -> Path | None:
    try:
        files = {path.name.lower(): path for path in data.iterdir()}
    except OSError as error:
        raise SpectgradeError(
            f"Cannot open {data} as a folder of scans: {error.strerror}."
        ) from error
    tables = [files[name] for name in _TABLE_NAMES if name in files]
    if len(tables) > 1:
        raise SpectgradeError(
            f"{data} has both {tables[0].name} and {tables[1].name}. Choose one with --labels."
        )
    return tables[0] if tables else files.get(_BIDS_TABLE)


def read_labels(table: Table, scale: Scale) -> list[Label]:
    records = read_table(table, _REQUIRED, _OPTIONAL)
    if not records:
        raise SpectgradeError(f"{table} has headings but no rows. Add a row for each scan.")
    labels = [_label(record, table, scale) for record in records]
    sites = {label.site.casefold(): label.site for label in reversed(labels)}
    return [replace(label, site=sites[label.site.casefold()]) for label in labels]


def _label(record: Record, table: Table, scale: Scale) -> Label:
    written = record.cells["grade"]
    rank = scale.rank_of_label(written)
    return Label(
        scan=record.cells["scan"],
        text=record.get("grade") if rank is None else written,
        rank=rank,
        place=f"{table.name}, row {record.row}",
        patient=record.get("patient"),
        site=record.get("site"),
        origin=record.get("origin").casefold(),
        age=age_in(record),
        named_by_id=record.cells.get("id") == record.cells["scan"],
    )


def age_in(record: Record) -> float | None:
    written = unicodedata.normalize("NFKC", record.get("age"))
    age = parse_number(re.sub(r"(?i)(y|yrs?|years?)$", "", written))
    return age if 1 <= age <= 120 else None


def labels_from_folders(data: Path, scans: Sequence[str], scale: Scale) -> list[Label]:
    labels = []
    for scan in scans:
        folder, slash, _ = scan.partition("/")
        if slash:
            rank = _rank_of_folder(folder, scale)
            labels.append(Label(scan, folder, rank, f"the folder {folder}"))
    if all(label.rank is None for label in labels):
        raise SpectgradeError(
            f"{data} has no labels. Expected labels.csv (or .tsv, .xlsx), {_BIDS_TABLE}, or a "
            f"subfolder for each grade of the --scale {scale}. Add one, or give --labels FILE."
        )
    return labels


def _rank_of_folder(folder: str, scale: Scale) -> int | None:
    """Understands `mild`, `1`, `grade1` and `1_mild`."""
    if (rank := scale.rank_of_label(folder)) is not None:
        return rank
    parts = re.fullmatch(r"(?i)(?:grade|class|label)?[ _-]*(\d+)[ _.-]*(.*)", folder)
    ranks = {scale.rank_of_label(part) for part in parts.groups() if part} if parts else set()
    return ranks.pop() if len(ranks) == 1 else None
