"""The readings of a results folder. None is ever changed: a later one takes its place."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime

from spectgrade.batch.store import Listed, Store
from spectgrade.cohort.label import CONSENSUS, FINGERPRINT_MARK
from spectgrade.storage.database import Database
from spectgrade.tables.writing import format_csv

_LABEL_COLUMNS = (
    *("scan", "grade", "patient", "site", "reader", "age", "origin"),
    *("blinded", "read_at", "file_fingerprint"),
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


def labels_table(
    rows: Iterable[Listed], readings: Mapping[int, list[Reading]], *, of_replaced: bool = False
) -> bytes:
    """Write a row for every reading, and with `of_replaced` also for those of replaced images."""
    labels = (
        listed.row
        | {
            "grade": reading.grade,
            "reader": CONSENSUS if reading.is_consensus else reading.reader,
            "blinded": "" if reading.blinded is None else str(bool(reading.blinded)).lower(),
            "read_at": reading.made,
            "file_fingerprint": _fingerprint(listed) if reading.is_of(listed.image) else "replaced",
        }
        for listed in rows
        for reading in readings.get(listed.id, ())
        if of_replaced or reading.is_of(listed.image)
    )
    return format_csv(_LABEL_COLUMNS, labels).encode("utf-8-sig", "backslashreplace")


def _fingerprint(listed: Listed) -> str:
    return listed.digest and FINGERPRINT_MARK + listed.digest


def readers_work(store: Store) -> dict[str, bytes]:
    """Put all of a folder's readings and conclusions into a table each, if it has any."""
    tables, rows = {}, store.listed()
    if readings := all_readings(store.database):
        tables["readings"] = labels_table(rows, readings, of_replaced=True)
    words = [
        {"scan": listed.row["scan"]} | asdict(conclusion)
        for listed in rows
        for conclusion in store.conclusions(listed.id)
    ]
    if words:
        tables["conclusions"] = format_csv(list(words[0]), words).encode("utf-8-sig", "replace")
    return tables
