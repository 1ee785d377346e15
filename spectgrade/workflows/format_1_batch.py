"""The scans in a folder that release 0.1.0's `grade` wrote, which has no ledger."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from spectgrade.measurement.quantities import RATIO_NAMES
from spectgrade.model.results import ScanResult, result_from_json
from spectgrade.reports.entry import Entry
from spectgrade.storage.csv_output import remove_guard
from spectgrade.storage.files import distinct_stems
from spectgrade.storage.journal import Journal

JOURNAL_NAME = "grades.unfinished.jsonl"


def unfinished_entries(folder: Path) -> list[Entry]:
    lines = Journal(folder / JOURNAL_NAME).entries()
    return [Entry(result_from_json(line.pop("result")), **line) for line in lines]


def finished_entries(folder: Path, scale: tuple[str, ...]) -> list[Entry]:
    """From grades.csv, with the pictures of its worklist."""
    if not (folder / "grades.csv").exists():
        return unfinished_entries(folder)
    with (folder / "grades.csv").open(encoding="utf-8", newline="") as stream:
        rows = [
            {key: remove_guard(cell) for key, cell in row.items()} for row in csv.DictReader(stream)
        ]
    listed = {row["scan"]: row for row in _worklist(folder).get("rows", ())}
    stems = distinct_stems([row["scan"] for row in rows])
    return [
        Entry(
            _result(row, scale),
            thumbnail=listed.get(row["scan"], {}).get("thumbnail", ""),
            origin=listed.get(row["scan"], {}).get("origin", ""),
            stem=stems[row["scan"]],
        )
        for row in rows
    ]


def _worklist(folder: Path) -> dict[str, Any]:
    page = folder / "index.html"
    data = (
        re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text("utf-8"))
        if page.exists()
        else None
    )
    return json.loads(data[1]) if data else {}


def _result(row: dict[str, str], scale: tuple[str, ...]) -> ScanResult:
    def numbers(prefix: str) -> dict[str, float]:
        named = (key for key in row if key.startswith(prefix) and row[key])
        return {key.removeprefix(prefix): float(row[key]) for key in named}

    fields: dict[str, Any] = {
        key: row[key] for key in ("scan", "status", "reason", "notes", "model", "trained_on")
    }
    fields |= {key: row[key] or None for key in ("grade_name", "alignment")}
    fields |= {key: int(row[key]) for key in ("grade", "grade_low", "grade_high") if row[key]}
    fields |= {key: float(row[key]) for key in ("p_abnormal", "severity", "age") if row[key]}
    return ScanResult(
        **fields,
        probabilities=[p for key, p in numbers("p_").items() if key.isdigit()],
        sbr=numbers("sbr_"),
        ratios={name: float(row[name]) for name in RATIO_NAMES if row[name]},
        z=numbers("z_"),
        scale=scale,
    )
