"""The readings of a results folder. None is ever changed: a later one takes its place."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

from spectgrade.batch.store import Listed
from spectgrade.cohort.label import CONSENSUS
from spectgrade.storage.database import Database
from spectgrade.tables.writing import format_csv

_LABEL_COLUMNS = (
    *("scan", "grade", "patient", "site", "reader", "age", "origin"),
    *("blinded", "read_at"),
)


@dataclass(frozen=True)
class Reading:
    id: int | None
    """None until it is stored."""
    examination: int
    made: str
    reader: str
    grade: str
    """Its name. Empty if the reader has withdrawn theirs."""
    blinded: bool | None
    """None if a loaded table did not say."""
    is_consensus: bool
    number: int
    image: str
    """These two are those of the version that was read."""

    @property
    def voice(self) -> str:
        """Whose earlier reading it replaces: the reader's in any letter case, or the consensus."""
        return CONSENSUS if self.is_consensus else self.reader.casefold()

    def is_of(self, image: str) -> bool:
        """Whether it is a reading of this image, and not of one that has been replaced."""
        return self.image in ("", image)


def moment() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def add_reading(database: Database, reading: Reading) -> None:
    database.change("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(reading))


def readings_of(database: Database, examination: int) -> list[Reading]:
    query = "SELECT * FROM readings WHERE examination = ? ORDER BY id"
    return [Reading(*row) for row in database.query(query, examination)]


def all_readings(database: Database) -> dict[int, list[Reading]]:
    """List each examination's readings, the oldest first."""
    readings = defaultdict(list)
    for row in database.query("SELECT * FROM readings ORDER BY id"):
        readings[row[1]].append(Reading(*row))
    return readings


def latest(readings: Iterable[Reading]) -> dict[str, Reading]:
    return {reading.voice: reading for reading in readings}


def labels_table(rows: Iterable[Listed], readings: Mapping[int, list[Reading]]) -> bytes:
    """Write a row for every reading. A model must not be trained on its own guesses."""
    labels = (
        listed.row
        | {
            "grade": reading.grade,
            "reader": CONSENSUS if reading.is_consensus else reading.reader,
            "blinded": "" if reading.blinded is None else str(bool(reading.blinded)).lower(),
            "read_at": reading.made,
        }
        for listed in rows
        for reading in readings.get(listed.id, ())
        if reading.is_of(listed.image)
    )
    return format_csv(_LABEL_COLUMNS, labels).encode("utf-8-sig", "backslashreplace")
