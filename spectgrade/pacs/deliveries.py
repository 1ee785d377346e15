"""Which result objects wait for the PACS, and which have arrived.

A waiting object has a copy in `spool/outbox/`, since `dicom/` is the user's to delete.
"""

from dataclasses import dataclass
from pathlib import Path

from spectgrade.results.version import DICOM_KINDS, Version, dicom_files
from spectgrade.storage.database import Database, now
from spectgrade.storage.files import fingerprint, write_durably


@dataclass(frozen=True)
class Delivery:
    id: int
    path: Path


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database, self._folder = database, database.path.parent
        self._outbox = self._folder / "spool" / "outbox"

    def post(self, stem: str, version: Version, wanted: bool, *, again: bool = False) -> None:
        """Queue a result's objects, unless they are the last that were queued for its scan.

        Once a scan's result has been posted its later ones are too, whether `wanted` or not. With
        `again`, objects that were delivered are sent once more.
        """
        query = "SELECT kind, uid, state FROM deliveries WHERE stem = ? ORDER BY id"
        last = {kind: (uid, state) for kind, uid, state in self._database.query(query, stem)}
        for kind, name in zip(DICOM_KINDS, dicom_files(stem), strict=True):
            if not (
                (wanted or last) and kind in version.objects and (self._folder / name).exists()
            ):
                continue
            uid, (last_uid, state) = version.objects[kind][3], last.get(kind, ("", ""))
            if uid != last_uid or (again and wanted and state != "waiting"):
                copy = self._outbox / f"{stem}.{fingerprint(uid)[:8]}.{kind}.dcm"
                write_durably(copy, (self._folder / name).read_bytes())
                self.record(stem, kind, uid, copy.name, "waiting")

    def record(self, stem: str, kind: str, uid: str, file: str, state: str) -> None:
        insert = "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        self._database.change(insert, stem, kind, uid, file, state, now())

    def waiting(self) -> list[Delivery]:
        """List what is to be sent. What was replaced meanwhile is given up, not sent late."""
        query = "SELECT id, stem, kind, file FROM deliveries WHERE state = 'waiting' ORDER BY id"
        newest: dict[tuple[str, str], Delivery] = {}
        for number, stem, kind, file in self._database.query(query):
            delivery = Delivery(number, self._outbox / file)
            if not delivery.path.exists():  # A kill came between the two steps of `close`.
                self.close(delivery, "delivered")
                continue
            if (older := newest.get((stem, kind))) and older.path != delivery.path:
                self.close(older, "replaced")
            newest[stem, kind] = delivery
        return list(newest.values())

    def close(self, delivery: Delivery, state: str) -> None:
        # The file goes first, which needs no free space: a full disk cannot make it be sent twice.
        delivery.path.unlink(missing_ok=True)
        update = "UPDATE deliveries SET state = ?, changed = ? WHERE id = ?"
        self._database.change(update, state, now(), delivery.id)

    def is_waiting(self, stem: str) -> bool:
        query = "SELECT 1 FROM deliveries WHERE stem = ? AND state = 'waiting'"
        return bool(self._database.query(query, stem))
