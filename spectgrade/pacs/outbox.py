"""Results on their way to the PACS, and a record of those that have arrived.

An object waits in `outbox/`. Once delivered, an empty file of its name in `sent/` stands for it.
"""

import logging
import os
import threading
import time
from pathlib import Path

from pydicom import dcmread, uid
from pynetdicom import AE, Association
from pynetdicom.status import code_to_category

from spectgrade.pacs.addresses import Destination, Tls
from spectgrade.pacs.spool import write_durably

log = logging.getLogger(__name__)

_CLASSES = (
    *(uid.SecondaryCaptureImageStorage, uid.ComprehensiveSRStorage, uid.EncapsulatedPDFStorage),
    # With this accepted, a PACS that takes none of the others is told from one that is down.
    "1.2.840.10008.1.1",
)
_SYNTAXES: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_ALREADY_THERE = 0x0111
_LONGEST_WAIT_FOR_PACS = 30
_LONGEST_WAIT_FOR_OBJECT = 600
_SECONDS_TO_FINISH = 5


class Outbox:
    def __init__(self, folder: Path, title: str, destination: Destination, tls: Tls | None) -> None:
        self._waiting, self._sent = folder / "outbox", folder / "sent"
        self._sent.mkdir(exist_ok=True)
        self._destination = destination
        self._tls = (tls.client, destination.host) if tls else None
        self._entity = AE(title)
        self._entity.connection_timeout = 10
        for sop_class in _CLASSES:
            self._entity.add_requested_context(sop_class, _SYNTAXES)
        self._failures: dict[Path, int] = {}
        self._retry_at: dict[Path, float] = {}
        self._wake, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._deliver_until_closed, daemon=True)

    def post(self, objects: dict[str, bytes]) -> None:
        """Queue objects for delivery. A name that has been posted before is not sent again."""
        for name, content in objects.items():
            # In this order, since a delivery may move the file meanwhile.
            if not ((self._waiting / name).exists() or (self._sent / name).exists()):
                write_durably(self._waiting / name, content)
        self._wake.set()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(_SECONDS_TO_FINISH)
        self._entity.shutdown()

    def _deliver_until_closed(self) -> None:
        outages = 0
        while not self._closing:
            self._wake.clear()
            try:
                self._deliver_due()
                outages = 0
            except Exception as error:  # Nothing may end this thread, or results would pile up.
                if not outages:
                    log.warning("Results for %s wait: %s", self._destination, error)
                outages += 1
            self._wake.wait(min(2 ** max(outages - 1, 0), _LONGEST_WAIT_FOR_PACS))

    def _deliver_due(self) -> None:
        now = time.monotonic()
        due = [path for path in self._waiting.glob("*.dcm") if self._retry_at.get(path, 0) <= now]
        if not due:
            return
        to = self._destination
        association = self._entity.associate(
            to.host, to.port, ae_title=to.title, tls_args=self._tls
        )
        if association.is_rejected:
            raise ConnectionError("it rejects the association. Check both AE titles there.")
        if not association.is_established:
            raise ConnectionError("no association. Check that it runs, its address, and TLS.")
        try:
            # What has failed before goes last, since it may end the association.
            for path in sorted(due, key=lambda one: (one in self._failures, one.stat().st_mtime)):
                if association.is_established and not self._closing:
                    self._deliver(association, path)
        finally:
            association.release()

    def _deliver(self, association: Association, path: Path) -> None:
        if problem := _store(association, path):
            failures = self._failures[path] = self._failures.get(path, 0) + 1
            self._retry_at[path] = time.monotonic() + min(2**failures, _LONGEST_WAIT_FOR_OBJECT)
            if failures == 1:
                log.warning("%s was not delivered, and will be tried again: %s", path.name, problem)
            return
        # A rename needs no free space, so a full disk cannot make it be sent twice.
        os.truncate(path.replace(self._sent / path.name), 0)
        self._failures.pop(path, None)
        self._retry_at.pop(path, None)
        log.info("Delivered %s.", path.name)


def _store(association: Association, path: Path) -> str:
    """Send one object. Return what went wrong, if anything."""
    try:
        dataset = dcmread(path)
        accepted = [context.abstract_syntax for context in association.accepted_contexts]
        if dataset.SOPClassUID not in accepted:
            return f"the PACS does not accept {dataset.SOPClassUID.name}."
        status = association.send_c_store(dataset).get("Status")
    except Exception as error:  # Its text might quote the header.
        return f"it could not be read or sent ({type(error).__name__})."
    if status is None:
        return "the PACS did not answer."
    if status == _ALREADY_THERE or code_to_category(status) in ("Success", "Warning"):
        return ""
    return f"the PACS answered 0x{status:04X}."
