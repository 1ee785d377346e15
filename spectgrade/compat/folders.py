"""The output folders of earlier releases.

Release 0.1.0 recorded neither the files that it wrote nor a ledger: its results are in grades.csv,
or in a journal if the run was cut short. Release 0.2.0's ledger has no flags, and names no method.

Release 0.1.0 also kept readings in the browser, under keys that its worklist's pictures gave. A new
worklist carries those keys, and worklist_takeover.js takes the readings over by them.
"""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spectgrade.flags import Code
from spectgrade.storage.files import distinct_stems, fingerprint, read_json_lines, write_bytes
from spectgrade.storage.run_record import RunRecord, read_record
from spectgrade.tables.writing import remove_guard

_JOURNAL = "grades.unfinished.jsonl"
_IN_SUBFOLDERS = re.compile(
    r"scans/sim\d+-\d{4,}\.nii\.gz"
    r"|synthetic/blend-\d{4,}\.nii\.gz"
    r"|tasks/[\w-]+\.repeat-\d+\.fold-\d+\.json"
    r"|weights/(fold-\d+|normal)\.safetensors"
    r"|evaluation/(metrics\.json|report\.html|roc\.(png|svg|pdf|csv)|(grades|folds|findings)\.csv)"
    r"|evaluation/curves/fold-\d+\.json"
)
_RATIOS = ("putamen_to_caudate_", "asymmetry_")


def open_record(folder: Path, command: str) -> RunRecord:
    """Read a folder's run record with its list of files, or give an empty one."""
    record = read_record(folder, command) or RunRecord(files=[])
    if "files" not in record.model_fields_set:
        record.files = _format_1_files(folder, record.owned)
    return record


def read_ledger(path: Path, scale: Sequence[str]) -> list[dict[str, Any]]:
    """Read a ledger's lines in today's form. `scale` is the model's, and empty for measures."""
    lines = read_json_lines(path) or (_format_1_lines(path.parent, scale) if scale else [])
    for line in lines:
        result = line["entry"]["result"]
        result.setdefault("flags", [Code.EARLIER_RELEASE.key] if result["reason"] else [])
        if not result["model"]:
            line["grader"] = line["grader"] or "following"
    return lines


def convert_to_ledger(path: Path, scale: Sequence[str]) -> None:
    """Write a ledger of the results that a folder of format 1 holds, and drop its journal."""
    if not path.exists() and (lines := read_ledger(path, scale)):
        write_bytes(path, "\n".join(map(json.dumps, lines)).encode())
    if scale:
        path.with_name(_JOURNAL).unlink(missing_ok=True)


def _format_1_files(folder: Path, owned: Sequence[str]) -> list[str]:
    files = [name for name in owned if (folder / name).is_file()]
    if "grades.csv" in owned:
        scans = [row.get("scan", "") for row in _rows(folder)]
        scans = scans or [one["result"]["scan"] for one in read_json_lines(folder / _JOURNAL)]
        for entry, suffix in (("aligned", "nii.gz"), ("reports", "html")):
            if entry in owned:
                files += [f"{entry}/{stem}.{suffix}" for stem in distinct_stems(scans).values()]
    elif "training-scans" not in owned:  # The demo's parts have records of their own.
        inside = (path for name in owned for path in (folder / name).rglob("*"))
        names = (path.relative_to(folder).as_posix() for path in inside)
        files += filter(_IN_SUBFOLDERS.fullmatch, names)
    return files


def _format_1_lines(folder: Path, scale: Sequence[str]) -> list[dict[str, Any]]:
    if not (rows := _rows(folder)):
        return [{"entry": entry} for entry in read_json_lines(folder / _JOURNAL)]
    listed = {row["scan"]: row for row in read_worklist_data(folder / "index.html").get("rows", ())}
    stems, lines = distinct_stems([row["scan"] for row in rows]), []
    for row in rows:
        shown = {key: listed.get(row["scan"], {}).get(key, "") for key in ("thumbnail", "origin")}
        lines.append(
            {"entry": {"result": _result(row, scale), "stem": stems[row["scan"]], **shown}}
        )
    return lines


def _rows(folder: Path) -> list[dict[str, str]]:
    if not (table := folder / "grades.csv").exists():
        return []
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
        rows = csv.DictReader(stream, restval="")
        return [{key: remove_guard(cell) for key, cell in row.items() if key} for row in rows]


def _result(row: dict[str, str], scale: Sequence[str]) -> dict[str, Any]:
    def numbers(prefix: str) -> dict[str, float]:
        named = (key for key in row if key.startswith(prefix) and row[key])
        return {key.removeprefix(prefix): float(row[key]) for key in named}

    return {
        **{key: row[key] for key in ("scan", "status", "reason", "notes", "model", "trained_on")},
        **{key: row[key] or None for key in ("grade_name", "alignment")},
        **{key: int(row[key]) for key in ("grade", "grade_low", "grade_high") if row[key]},
        **{key: float(row[key]) for key in ("p_abnormal", "severity", "age") if row[key]},
        "probabilities": [p for key, p in numbers("p_").items() if key.isdigit()],
        "sbr": numbers("sbr_"),
        "ratios": {key: float(row[key]) for key in row if key.startswith(_RATIOS) and row[key]},
        "z": numbers("z_"),
        "scale": scale,
    }


def earlier_keys(
    scan: str, thumbnail: str, sbr: Mapping[str, float], digest: str
) -> dict[str, Any]:
    """Give a worklist's row its earlier key. Without a digest, that stays its only key."""
    key = fingerprint([scan, thumbnail or fingerprint(sbr)])
    return {"pictureKey": key, "hasOldPage": not digest} | ({} if digest else {"key": key})


def earlier_batch(page: Path, rows: list[dict[str, Any]], scale: Sequence[str]) -> Any:
    """Say where readings may be stored: under the batch of the `page` to replace, or this one."""
    data = read_worklist_data(page)
    if "oldBatch" in data:
        return data["oldBatch"]
    if "batch" in data:
        rows, scale = data["rows"], data["scale"]
    pictures = [[row["scan"], row["thumbnail"]] for row in rows]
    keys = list(map(fingerprint, pictures))
    return {"batch": fingerprint(pictures), "scale": scale, "pictureKeys": keys} if scale else None


def read_worklist_data(page: Path) -> dict[str, Any]:
    try:
        found = re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text("utf-8"))
        return json.loads(found[1]) if found else {}
    except (OSError, ValueError):
        return {}
