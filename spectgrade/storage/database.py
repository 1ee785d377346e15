"""The SQLite database of a results folder.

It keeps a rollback journal, which needs only file locks. A write-ahead log needs shared memory, and
so corrupts a database on a network share.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spectgrade.errors import SpectgradeError

_FORMAT_VERSION = 3
_BUSY_SECONDS = 60
_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE examinations (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL UNIQUE,                  -- As in the column `scan`.
    stem TEXT NOT NULL UNIQUE COLLATE NOCASE,   -- What its files' names start with.
    position INTEGER,                           -- Of its row. NULL if it has none.
    place TEXT, digest TEXT, series TEXT,       -- Fingerprints that it is looked up by.
    patient TEXT,                               -- The name of its patient's page.
    state TEXT NOT NULL                         -- JSON: see batch/store.py.
);
CREATE INDEX by_position ON examinations (position);
CREATE INDEX by_place ON examinations (place);
CREATE INDEX by_digest ON examinations (digest);
CREATE INDEX by_series ON examinations (series);
CREATE INDEX by_patient ON examinations (patient);
CREATE TABLE results (                          -- An examination's last is its current one.
    id INTEGER PRIMARY KEY, examination INTEGER NOT NULL, made TEXT NOT NULL,
    why TEXT NOT NULL, entry TEXT NOT NULL, version TEXT NOT NULL
);
CREATE INDEX results_of ON results (examination);
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY, examination INTEGER NOT NULL, made TEXT NOT NULL, nudge TEXT NOT NULL,
    reader TEXT NOT NULL                        -- Empty if it came from a table.
);
CREATE INDEX corrections_of ON corrections (examination);
CREATE TABLE readings (                         -- See batch/readings.py.
    id INTEGER PRIMARY KEY, examination INTEGER NOT NULL, made TEXT NOT NULL,
    reader TEXT NOT NULL, grade TEXT NOT NULL, blinded INTEGER, is_consensus INTEGER NOT NULL,
    number INTEGER NOT NULL, image TEXT NOT NULL
);
CREATE INDEX readings_of ON readings (examination);
CREATE TABLE overview (                         -- Each row as the table and the worklist have it.
    examination INTEGER PRIMARY KEY, row BLOB NOT NULL, listing BLOB NOT NULL,
    number INTEGER NOT NULL, image TEXT NOT NULL
);
CREATE TABLE trends (                           -- What each measured scan says of its camera.
    examination INTEGER PRIMARY KEY, camera TEXT NOT NULL, day INTEGER, point TEXT NOT NULL
);
CREATE INDEX trends_of ON trends (camera, day, examination);
CREATE TABLE stale_pages (name TEXT PRIMARY KEY);
CREATE TABLE files (name TEXT PRIMARY KEY);     -- All that was written in the subfolders.
CREATE TABLE exports (                          -- What the node has received.
    folder TEXT PRIMARY KEY, series TEXT NOT NULL, signature TEXT NOT NULL,
    expected INTEGER NOT NULL, arrival INTEGER NOT NULL, waiting INTEGER NOT NULL,
    stem TEXT, slices INTEGER                   -- Of its result, once it has one.
);
CREATE INDEX by_stem ON exports (stem);
CREATE INDEX exports_of ON exports (series);
CREATE INDEX by_arrival ON exports (arrival);
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY, stem TEXT NOT NULL, kind TEXT NOT NULL, uid TEXT NOT NULL,
    file TEXT NOT NULL, state TEXT NOT NULL, changed TEXT NOT NULL
);
CREATE INDEX deliveries_of ON deliveries (stem);
CREATE INDEX by_state ON deliveries (state)
"""


class Database:
    """One connection, which threads may share. Until it is created, it reads as empty."""

    def __init__(self, folder: Path, table: str) -> None:
        self.path = folder / f".spectgrade-{table}.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_created = False

    @classmethod
    def absent(cls) -> "Database":
        """Give one that reads as empty, to plan a call that starts afresh."""
        return cls(Path(os.devnull), "none")

    @property
    def exists(self) -> bool:
        """Whether it has its tables. A kill while they are made leaves a file without any."""
        if not self.path.exists():
            return False
        with self._connected() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > _FORMAT_VERSION:
            raise SpectgradeError(f"A later spectgrade wrote {self.path}. Upgrade spectgrade.")
        self._is_created = version > 0 and not connection.in_transaction
        return version > 0

    def query(self, sql: str, *values: object) -> list[Any]:
        if not self._is_created and not self.exists:
            return []
        with self._connected() as connection:
            return connection.execute(sql, values).fetchall()

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.query(sql, *values)]

    def change(self, sql: str, *values: object) -> int:
        """Run one statement that writes, and return the ID of any row that it has added."""
        with self.transaction() as connection:
            return connection.execute(sql, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Make changes all at once or not at all. The first creates the tables too."""
        with self._connected() as connection:
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if not self.exists:
                    for statement in _TABLES.split(";"):
                        connection.execute(statement)
                    connection.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")
                yield connection

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = sqlite3.connect(
                        self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
                    )
                    # A change then shuts readers out only for the moment of its commit.
                    self._connection.execute("PRAGMA cache_spill = OFF")
                yield self._connection
            except sqlite3.OperationalError as error:
                raise SpectgradeError(
                    f"Cannot use {self.path}: {error}. Check the free space and the permissions, "
                    "then repeat the call; finished work is kept."
                ) from error
            except sqlite3.DatabaseError as error:
                raise SpectgradeError(
                    f"{self.path} is damaged ({error}). Restore it from a backup, or choose "
                    "another --out."
                ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
