"""The labels of a BIDS data set, which are spread over its participants and sessions tables."""

from dataclasses import replace
from pathlib import Path

from spectgrade.cohort.headings import DETAILS, GRADE_HEADINGS, SCAN_HEADINGS, SESSION_HEADINGS
from spectgrade.cohort.label import Label, label_of
from spectgrade.cohort.sessions import session_key
from spectgrade.scale import Scale
from spectgrade.storage.tables import read_table

PARTICIPANTS = "participants.tsv"
_SESSIONS = "sessions.tsv"
_OWN_SESSIONS = "sub-*/sub-*_sessions.tsv"
_REQUIRED = {
    "participant or session": ("participant_id", *SESSION_HEADINGS, *SCAN_HEADINGS),
}
_COLUMNS = {"scan": SCAN_HEADINGS, "grade": GRADE_HEADINGS, **DETAILS}


def bids_tables(root: Path) -> list[Path]:
    """The participants first."""
    files = {path.name.lower(): path for path in root.glob("*")}
    shared = [files[name] for name in (PARTICIPANTS, _SESSIONS) if name in files]
    return shared + sorted(root.glob(_OWN_SESSIONS))


def tables_beside(table: Path) -> list[Path]:
    """All the tables of the BIDS data set that this is one of, if it has sessions tables."""
    if table.name.lower() not in (PARTICIPANTS, _SESSIONS) and not table.match(_OWN_SESSIONS):
        return []
    tables = bids_tables(table.parents[1] if table.match(_OWN_SESSIONS) else table.parent)
    has_sessions = any(one.name.lower() != PARTICIPANTS for one in tables)
    return tables if has_sessions and table in tables else []


def read_bids_labels(tables: list[Path], scale: Scale) -> list[Label]:
    """A session takes from its participant whatever no sessions table says of it."""
    labels = [label for table in tables for label in _read(table, scale)]
    rows_about: dict[tuple[str, str], list[Label]] = {}
    for label in labels:
        rows_about.setdefault((label.scan, session_key(label.session)), []).append(label)
    completed = []
    for label in labels:
        same = rows_about[label.scan, session_key(label.session)]
        sources = [label, *same, *rows_about.get((label.scan, ""), [])]
        graded = next((source for source in sources if source.needs_scan), label)
        completed.append(
            replace(
                label,
                text=graded.text,
                rank=graded.rank,
                place=graded.place,
                age=next((source.age for source in sources if source.age), None),
                site=next((source.site for source in sources if source.site), ""),
                origin=next((source.origin for source in sources if source.origin), ""),
            )
        )
    return completed


def _read(table: Path, scale: Scale) -> list[Label]:
    owner = table.parent.name if table.match(_OWN_SESSIONS) else ""
    labels = []
    for record in read_table(table, _REQUIRED, _COLUMNS):
        label = replace(label_of(record, table.name, scale), needs_scan="grade" in record.cells)
        if owner:
            label = replace(label, scan=owner, patient=owner, named_by_id=False)
        if owner or "scan" in record.cells:
            labels.append(label)
    return labels
