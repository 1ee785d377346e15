"""Every scan that a folder of results holds, with what it takes to tell whether it has changed."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from spectgrade.model.results import result_from_json
from spectgrade.readers.record import Identity
from spectgrade.reports.entry import Entry
from spectgrade.storage.journal import Journal


@dataclass(frozen=True)
class Line:
    entry: Entry
    place: str = ""
    """A fingerprint of the scan's path, which may hold a name. Empty in release 0.1.0's folders."""
    stamp: str = ""
    options: str = ""
    """A fingerprint of all else that shaped its result and files."""
    grader: str = ""
    """Of the model and its decision rule."""


class Ledger:
    """A later line about a scan replaces an earlier one, so an interruption loses nothing."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)
        self.lines = {line.entry.result.scan: line for line in map(_line, self._journal.entries())}

    def add(self, line: Line) -> None:
        result = line.entry.result
        camera = Identity(
            camera=result.identity.camera, reconstruction=result.identity.reconstruction
        )
        line = replace(line, entry=replace(line.entry, result=replace(result, identity=camera)))
        self._journal.add(asdict(line))
        self.lines[result.scan] = line


def ledger_name(table: str) -> str:
    return f".spectgrade-{table}.jsonl"


def first_line(folder: Path, table: str) -> Line | None:
    """It tells what all of a folder's results were made with."""
    return next(map(_line, Journal(folder / ledger_name(table)).entries()), None)


def _line(stored: dict[str, Any]) -> Line:
    result = result_from_json(stored["entry"]["result"])
    entry = Entry(**stored.pop("entry") | {"result": result})
    return Line(entry, **stored)
