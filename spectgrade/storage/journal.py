"""Finished results of a batch, kept one line at a time so that an interruption loses none."""

import json
from pathlib import Path
from typing import Any

from spectgrade.storage.files import cannot_write


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def entries(self) -> list[dict[str, Any]]:
        entries = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            try:
                entries.append(json.loads(line))
            except ValueError:
                continue  # The line that was being written when the run stopped.
        return entries

    def add(self, entry: dict[str, Any]) -> None:
        try:
            with self.path.open("a", encoding="utf-8") as stream:
                # The break comes first, so a cut-off line cannot spoil the next.
                stream.write(f"\n{json.dumps(entry)}")
        except OSError as error:
            raise cannot_write(self.path, error) from error
