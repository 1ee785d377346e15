"""Every scan that a results folder holds, with what it takes to tell whether it has changed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from spectgrade.compat.folders import convert_to_ledger, read_ledger
from spectgrade.readers.raw_scan import Identity
from spectgrade.results.result import Entry, result_from_json
from spectgrade.storage.files import append_json_line


@dataclass(frozen=True)
class LedgerLine:
    entry: Entry
    place: str = ""
    """A fingerprint of the scan's path, since that may hold a name."""
    stamp: str = ""
    """A fingerprint of its files' sizes and times."""
    options: str = ""
    """A fingerprint of all else that shaped its result and files."""
    grader: str = ""
    """A fingerprint of the model and its decision rule. Like the others, empty if unknown."""


class Ledger:
    """A later line about a scan replaces an earlier one, so an interruption loses nothing."""

    def __init__(self, path: Path, scale: Sequence[str]) -> None:
        """Open the ledger to add to it. `scale` is the model's, and empty for measures."""
        convert_to_ledger(path, scale)
        self._path, self.lines = path, read_lines(path, scale)

    def add(self, line: LedgerLine) -> None:
        """Store a line, without the patient's ID, the UIDs and the date of its header."""
        result = line.entry.result
        camera = Identity(
            camera=result.identity.camera, reconstruction=result.identity.reconstruction
        )
        line = replace(line, entry=replace(line.entry, result=replace(result, identity=camera)))
        append_json_line(self._path, asdict(line))
        self.lines[result.scan] = line


def ledger_name(table: str) -> str:
    return f".spectgrade-{table}.jsonl"


def read_lines(path: Path, scale: Sequence[str] = ()) -> dict[str, LedgerLine]:
    """Read each scan's latest line, by its name, and change nothing."""
    lines = {}
    for stored in read_ledger(path, scale):
        result = result_from_json(stored["entry"]["result"])
        entry = Entry(**stored.pop("entry") | {"result": result})
        lines[result.scan] = LedgerLine(entry, **stored)
    return lines
