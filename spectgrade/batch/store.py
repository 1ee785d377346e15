"""The examinations of a results folder, each with its results and its nudges."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, NamedTuple

from spectgrade.batch.examination import Examination, Place, Recipe, Seen, Stated
from spectgrade.readers.raw_scan import HeaderKeys, Identity
from spectgrade.reports.scan.worklist import listing
from spectgrade.results.drift import Camera, Point, figures_of
from spectgrade.results.result import Entry, grade_row, result_from_json, table_columns
from spectgrade.results.version import Conclusion, Version
from spectgrade.storage.database import Database, now
from spectgrade.tables.writing import format_row

_SELECT = """
SELECT examinations.id, name, stem, state, entry, version, nudge, reader
FROM examinations JOIN results
    ON results.id = (SELECT max(id) FROM results WHERE examination = examinations.id)
LEFT JOIN corrections
    ON corrections.id = (SELECT max(id) FROM corrections WHERE examination = examinations.id)
WHERE position IS NOT NULL
"""
_LAST_POSITION = "SELECT coalesce(max(position), 0) + 1 FROM examinations"
# Anonymisers give thousands of scans one ID, and their page would grow with the folder.
_MOST_ON_A_PAGE = 50


class Listed(NamedTuple):
    """An examination as the worklist has it, with the `number` and `image` of its version."""

    id: int
    stem: str
    number: int
    image: str
    digest: str
    row: dict[str, Any]


class Store:
    def __init__(self, database: Database, n_grades: int = 0) -> None:
        self.database, self.columns = database, table_columns(n_grades)

    @property
    def is_empty(self) -> bool:
        return not self.database.query("SELECT 1 FROM examinations LIMIT 1")

    def find(
        self, by: Literal["place", "digest", "series", "name", "stem"], value: str
    ) -> list[Examination]:
        key = os.fsencode(value) if by == "name" else value
        rows = self.database.query(f"{_SELECT} AND {by} = ? ORDER BY 1", key) if value else []
        return list(map(_examination, rows))

    def of_patient(self, page: str) -> list[Examination]:
        """List the latest examinations on a patient's page, in the order of their rows."""
        latest = f"{_SELECT} AND patient = ? ORDER BY position DESC LIMIT {_MOST_ON_A_PAGE}"
        return list(map(_examination, reversed(self.database.query(latest, page))))

    def has_name(self, name: str) -> bool:
        query = "SELECT 1 FROM examinations WHERE name = ?"
        return bool(self.database.query(query, os.fsencode(name)))

    def has_stem(self, stem: str) -> bool:
        return bool(self.database.query("SELECT 1 FROM examinations WHERE stem = ?", stem))

    def save(self, new: Examination, earlier: Examination | None) -> Examination:
        """Store an examination. A result or a nudge that differs is added after the earlier."""
        entry, change = _without_identifiers(new.entry), self.database.change
        state = {"seen": new.seen, "stated": new.stated, "recipe": new.recipe}
        with self.database.transaction():
            number = earlier.id if earlier else self._insert(new)
            change(
                "UPDATE examinations SET place = ?, digest = ?, series = ?, patient = ?, state = ?"
                " WHERE id = ?",
                *(new.seen.place, new.seen.digest, new.seen.keys.series, entry.patient_page),
                *(json.dumps(state, default=vars), number),
            )
            if (new.nudge, new.moved_by) != (
                (earlier.nudge, earlier.moved_by) if earlier else ((), "")
            ):
                insert = "INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?)"
                change(insert, number, now(), json.dumps(new.nudge), new.moved_by)
            if not earlier or (entry, new.version) != (earlier.entry, earlier.version):
                self._add_result(number, entry, new.version, earlier)
        return replace(new, id=number)

    def drop_row(self, examination: Examination) -> None:
        """Take an examination off the table and the pages. Its results stay in the database."""
        with self.database.transaction():
            change, number = self.database.change, examination.id
            change("UPDATE examinations SET position = NULL WHERE id = ?", number)
            for table in ("overview", "trends"):
                change(f"DELETE FROM {table} WHERE examination = ?", number)
            self.mark_stale([examination.entry.patient_page])

    def move_to_end(self, examinations: Iterable[Examination]) -> None:
        with self.database.transaction():
            for one in examinations:
                update = f"UPDATE examinations SET position = ({_LAST_POSITION}) WHERE id = ?"
                self.database.change(update, one.id)

    def overview(self, part: Literal["row", "listing"]) -> list[bytes]:
        """Give every row as the table or the worklist has it, which was made with its result."""
        return self.database.column(
            f"SELECT {part} FROM examinations CROSS JOIN overview ON examination = id"
            " ORDER BY position"
        )

    def listed(self) -> list[Listed]:
        query = (
            "SELECT id, stem, number, image, digest, listing FROM examinations"
            " CROSS JOIN overview ON examination = id ORDER BY position"
        )
        return [Listed._make([*keys, json.loads(row)]) for *keys, row in self.database.query(query)]

    def nudge_from_a_table(self, examination: Examination) -> tuple[float, ...] | None:
        """Give the last nudge that no reader set by hand."""
        query = "SELECT nudge FROM corrections WHERE examination = ? AND reader = '' ORDER BY id"
        nudges = self.database.column(query, examination.id)
        return tuple(json.loads(nudges[-1])) if nudges else None

    def conclusions(self, examination: int) -> list[Conclusion]:
        """List all that readers have concluded, also of earlier results, the oldest first."""
        query = "SELECT version FROM results WHERE examination = ? ORDER BY id"
        versions = map(json.loads, self.database.column(query, examination))
        return list(
            dict.fromkeys(Conclusion(**v["conclusion"]) for v in versions if v["conclusion"])
        )

    def first(self) -> Examination | None:
        return next(map(_examination, self.database.query(f"{_SELECT} LIMIT 1")), None)

    def neighbours(self, examination: Examination) -> list[str]:
        """Give the stems of the rows before and after, with "" at either end."""
        query = (
            "SELECT stem FROM examinations WHERE position {} "
            "(SELECT position FROM examinations WHERE id = ?) ORDER BY position {} LIMIT 1"
        )
        ways = (query.format("<", "DESC"), query.format(">", "ASC"))
        return ["".join(self.database.column(way, examination.id)) for way in ways]

    def cameras(self) -> list[Camera]:
        """List the cameras, by stepping through the index and not through every row."""
        names: list[str] = []
        following = "SELECT min(camera) FROM trends WHERE camera > ?"
        while name := next(iter(self.database.column(following, *names[-1:] or [""])), None):
            names.append(name)
        return [Camera(*json.loads(name)) for name in names]

    def points(self, camera: Camera, count: int, *, latest: bool) -> list[Point]:
        """Give a camera's first or latest scans, in the order of their dates and their arrival."""
        order = "day DESC, examination DESC" if latest else "day, examination"
        query = f"SELECT point FROM trends WHERE camera = ? ORDER BY {order} LIMIT ?"
        found = self.database.column(query, json.dumps(camera), count)
        return [Point(*json.loads(point)) for point in (reversed(found) if latest else found)]

    def stale_pages(self) -> list[str]:
        return self.database.column("SELECT name FROM stale_pages")

    def mark_stale(self, pages: Iterable[str]) -> None:
        for page in filter(None, pages):
            self.database.change("INSERT OR IGNORE INTO stale_pages VALUES (?)", page)

    def files(self) -> list[str]:
        return self.database.column("SELECT name FROM files")

    def owns(self, file: str) -> bool:
        return bool(self.database.query("SELECT 1 FROM files WHERE name = ?", file))

    def own(self, files: Sequence[str]) -> None:
        with self.database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO files VALUES (?)", zip(files))

    def note_written(self, files: Sequence[str]) -> None:
        """Record that these files are the folder's own, and that no page is stale any more."""
        with self.database.transaction() as connection:
            self.own(files)
            connection.execute("DELETE FROM stale_pages")

    def fact(self, name: str) -> Any:
        found = self.database.column("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(found[0]) if found else None

    def set_fact(self, name: str, value: object) -> None:
        self.database.change("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def clear(self) -> None:
        """Forget every result. What the node has received and has to deliver stays."""
        tables = ("facts", "examinations", "results", "corrections", "readings", "overview")
        with self.database.transaction() as connection:
            for table in (*tables, "trends", "stale_pages", "files"):
                connection.execute(f"DELETE FROM {table}")

    def _insert(self, new: Examination) -> int:
        return self.database.change(
            "INSERT INTO examinations (name, stem, position, state)"
            f" VALUES (?, ?, ({_LAST_POSITION}), '')",
            *(os.fsencode(new.name), new.stem),
        )

    def _add_result(
        self, number: int, entry: Entry, version: Version, earlier: Examination | None
    ) -> None:
        why = ""
        if earlier:
            is_same = version.made == earlier.version.made
            why = "its files were made again" if is_same else version.why or "it was tried again"
        self.database.change(
            "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?)",
            *(number, now(), why, json.dumps(asdict(entry)), json.dumps(asdict(version))),
        )
        row = format_row(self.columns, grade_row(entry.result)).encode(errors="backslashreplace")
        overview = (number, row, listing(entry, version), version.number, version.image)
        self.database.change("REPLACE INTO overview VALUES (?, ?, ?, ?, ?)", *overview)
        self.database.change("DELETE FROM trends WHERE examination = ?", number)
        if figures := figures_of(entry.result):
            point = (entry.result.scan, entry.day, entry.result.identity.reconstruction, figures)
            trend = (number, json.dumps(Camera.of(entry)), entry.day, json.dumps(point))
            self.database.change("INSERT INTO trends VALUES (?, ?, ?, ?)", *trend)
        self.mark_stale([entry.patient_page, earlier.entry.patient_page if earlier else ""])


def entry_from_json(stored: dict[str, Any]) -> Entry:
    return replace(Entry(**stored), result=result_from_json(stored["result"]))


def _without_identifiers(entry: Entry) -> Entry:
    """Leave out the patient's ID, the UIDs and the date of the scan's header."""
    identity = entry.result.identity
    camera = Identity(camera=identity.camera, reconstruction=identity.reconstruction)
    return replace(entry, result=replace(entry.result, identity=camera))


def _examination(row: Sequence[Any]) -> Examination:
    number, name, stem, *documents, nudge, moved_by = row
    state, entry, version = map(json.loads, documents)
    recipe = state["recipe"]
    return Examination(
        os.fsdecode(name),
        stem,
        entry_from_json(entry),
        Version.from_json(version),
        Seen(**state["seen"] | {"keys": HeaderKeys(**state["seen"]["keys"])}),
        Stated(**state["stated"]),
        tuple(json.loads(nudge or "[]")),
        moved_by or "",
        recipe and Recipe(**recipe | {"folder": Place(**recipe["folder"])}),
        number,
    )
