"""The spool of release 0.2.0, which kept its state in marker files.

`waiting/NAME` held the number of slices that a series expects. An object waited in `outbox/`, and
once delivered an empty file of its name in `sent/` stood for it.
"""

import os
import shutil
from pathlib import Path


def marked_series(spool: Path) -> dict[str, int]:
    """Give the series that wait, oldest first, with the number of slices that each expects."""
    marks = sorted(spool.glob("waiting/scan-*"), key=os.path.getmtime)
    return {mark.name: int(n) if (n := mark.read_bytes()).isdigit() else 0 for mark in marks}


def posted_objects(spool: Path) -> list[tuple[str, str, Path]]:
    """List each posted object's series, kind and file, with the delivered ones first."""
    paths = [
        path
        for folder in ("sent", "outbox")
        for path in sorted(spool.glob(f"{folder}/scan-*.*.*.dcm"), key=os.path.getmtime)
    ]
    return [(path.name.split(".")[0], path.name.split(".")[2], path) for path in paths]


def remove_markers(spool: Path) -> None:
    for folder in ("waiting", "sent"):
        shutil.rmtree(spool / folder, ignore_errors=True)
