"""Received instances on disk, and which of their series are ready to be graded.

`scans/NAME/` holds a series, and `waiting/NAME` marks it until its results are in the outbox.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from pydicom import Dataset

from spectgrade.errors import SpectgradeError
from spectgrade.readers.dicom_header import read_number
from spectgrade.readers.dicom_series import image_type
from spectgrade.storage.files import cannot_write, fingerprint, write_bytes

QUIET_SECONDS = 1.0
PATIENCE_SECONDS = 30.0
_LONGEST_RETRY_SECONDS = 30


def write_durably(path: Path, content: bytes) -> None:
    """Write a file so that it, its name and its folder's name outlast a power cut."""
    write_bytes(path, content)
    if os.name == "posix":
        for folder in path.parents[:2]:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@dataclass(frozen=True)
class Instance:
    """Where a received object belongs. Both names are hashes, so no sender chooses a path."""

    series: str
    name: str
    expected: int
    """How many instances its series has, or 0 if the header does not say."""

    @classmethod
    def of(cls, header: Dataset, uid: str) -> "Instance":
        whole = int(header.get("NumberOfFrames") or 1) > 1
        keywords = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "Modality")
        series = [str(header.get(keyword)) for keyword in keywords] + image_type(header)
        slices = int(read_number(header, "NumberOfSlices"))
        return cls(
            f"scan-{fingerprint([series, uid if whole else ''])}",
            f"{fingerprint(uid)}.dcm",
            # An NM file of one slice counts only itself.
            expected=1 if whole else slices if slices > 1 else 0,
        )


@dataclass(frozen=True)
class Ready:
    folder: Path
    arrivals: int
    settled: bool
    """Whether no more slices are to be expected."""


@dataclass
class _Waiting:
    last: float
    arrivals: int = 0
    expected: int = 0
    count: int = 0
    senders: set[object] = field(default_factory=set)
    slow: bool = False
    failures: int = 0
    retry_at: float = 0.0

    @property
    def counted(self) -> bool:
        return 0 < self.expected <= self.count

    @property
    def due(self) -> float:
        if self.counted:
            quiet = 0 if self.expected == 1 else QUIET_SECONDS
        elif self.expected or self.senders or self.slow:
            quiet = PATIENCE_SECONDS
        else:
            quiet = QUIET_SECONDS
        return max(self.last + quiet, self.retry_at)


class Spool:
    def __init__(self, folder: Path) -> None:
        self._scans, self._marks = folder / "scans", folder / "waiting"
        self._lock = threading.Lock()
        self._waiting: dict[str, _Waiting] = {}
        now = time.monotonic()
        for mark in sorted(self._marks.glob("scan-*"), key=os.path.getmtime):
            if count := self._count(mark.name):
                # The stop may have cut its sender off, who will be back with the rest.
                stated = mark.read_bytes()
                expected = int(stated) if stated.isdigit() else 0
                self._waiting[mark.name] = _Waiting(now, expected=expected, count=count, slow=True)

    def add(self, instance: Instance, content: bytes, sender: object) -> None:
        """Store an instance. From then on it will be graded, whatever happens to the process."""
        path = self._scans / instance.series / instance.name
        with self._lock:
            if instance.series not in self._waiting:
                write_durably(self._marks / instance.series, b"%d" % instance.expected)
            if not (path.exists() and path.read_bytes() == content):
                write_durably(path, content)
            now = time.monotonic()
            series = self._waiting.setdefault(instance.series, _Waiting(now))
            if not series.senders and now - series.last > QUIET_SECONDS:
                series.slow = True
            series.last, series.expected = now, instance.expected
            series.count = self._count(instance.series)
            series.arrivals += 1
            series.senders.add(sender)

    def sender_left(self, sender: object, *, cleanly: bool) -> None:
        with self._lock:
            for series in self._waiting.values():
                if sender in series.senders:
                    series.senders.remove(sender)
                    series.slow |= not cleanly

    def next_ready(self) -> Ready | None:
        with self._lock:
            now = time.monotonic()
            name = min(self._waiting, key=lambda name: self._waiting[name].due, default="")
            if not name or (series := self._waiting[name]).due > now:
                return None
            settled = series.counted or now - series.last >= PATIENCE_SECONDS
            return Ready(self._scans / name, series.arrivals, settled)

    def has_grown(self, ready: Ready) -> bool:
        with self._lock:
            return self._waiting[ready.folder.name].arrivals != ready.arrivals

    def wait_for_more(self, ready: Ready) -> None:
        with self._lock:
            self._waiting[ready.folder.name].slow = True

    def retry_later(self, ready: Ready) -> None:
        with self._lock:
            series = self._waiting[ready.folder.name]
            series.retry_at = time.monotonic() + min(2**series.failures, _LONGEST_RETRY_SECONDS)
            series.failures += 1

    def finish(self, ready: Ready) -> None:
        name = ready.folder.name
        with self._lock:
            if self._waiting[name].arrivals == ready.arrivals:
                (self._marks / name).unlink(missing_ok=True)
                del self._waiting[name]

    def _count(self, series: str) -> int:
        return len(list((self._scans / series).glob("*.dcm")))


@contextmanager
def claimed(spool: Path) -> Iterator[None]:
    """Make the spool's folder, and keep every other node out of it."""
    lock = FileLock(spool / ".lock", timeout=0)
    try:
        spool.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SpectgradeError(
            f"Another node is serving {spool.parent}. Stop it, or choose another --out."
        ) from None
    except OSError as error:
        raise cannot_write(spool, error) from error
    try:
        yield
    finally:
        lock.release()
