"""The output folders of earlier releases.

Release 0.1.0 recorded neither the files that it wrote nor a ledger: its results are in grades.csv,
or in a journal if the run was cut short. Release 0.2.0's ledger has no flags, and names no method.

Release 0.1.0 also kept readings in the browser, under keys that its worklist's pictures gave. A new
worklist carries those keys, and held_readings.js finds the readings by them.
"""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.storage.files import distinct_stems, fingerprint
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
# Release 0.2.0 kept a nudge only in the note about it.
_NUDGE = re.compile(r"It was nudged by (\S+), (\S+), (\S+) mm and (\S+), (\S+), (\S+) degrees")
_EITHER = (False, True)
# The sides, --alignment as-given, and the options for the files: all that a call could choose.
_CALLS = (
    *product(
        *((None, "radiological", "neurological"), _EITHER),
        *(_EITHER, _EITHER, ("occlusion", "grad-cam", ""), _EITHER, _EITHER, _EITHER),
    ),
)
_RATIOS = ("putamen_to_caudate_", "asymmetry_")


def _read_json_lines(path: Path) -> list[Any]:
    """Read a JSON value from each line, less one that an interruption cut off. No file has none."""
    values = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            values.append(json.loads(line))
    return values


def open_record(folder: Path, command: str) -> RunRecord:
    """Read a folder's run record with its list of files, or give an empty one."""
    record = read_record(folder, command) or RunRecord(files=[])
    if "files" not in record.model_fields_set:
        record.files = _format_1_files(folder, record.owned)
    return record


def read_ledger(folder: Path, table: str, scale: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Read the results of a folder that has none in a database, as a ledger's lines.

    `scale` is the model's, and empty for measures.
    """
    lines = _read_json_lines(folder / f".spectgrade-{table}.jsonl")
    record = read_record(folder, "grade" if table == "grades" else "measure")
    if not lines and record:
        if record.version != "0.1.0" and f"{table}.csv" in record.files and _rows(folder, table):
            raise SpectgradeError(
                f"{folder} has lost the hidden file .spectgrade-{table}.sqlite (or .jsonl), which "
                "tells its scans apart. Restore it, or choose another --out."
            )
        lines = _format_1_lines(folder, scale) if scale else []
    calls = list(_CALLS)
    for line in lines:
        result = line["entry"]["result"]
        result.setdefault("flags", [Code.EARLIER_RELEASE.key] if result["reason"] else [])
        if not result["model"]:
            line["grader"] = line["grader"] or "following"
        nudge = _NUDGE.search(result["notes"])
        line["nudge"] = tuple(map(float, nudge.groups())) if nudge else ()
        line["stated"] = _stated(line, calls)
    return lines


def _stated(line: dict[str, Any], calls: list[Any]) -> dict[str, Any]:
    """Recover what the user said about a scan. Of its age and sides only a fingerprint was kept.

    The call that fits moves to the front of `calls`, since the next line is likely to share it.
    """
    entry, result = line["entry"], line["entry"]["result"]
    patient, site = entry.get("patient", ""), entry.get("site", "")
    day = date.fromordinal(entry["day"]).isoformat() if entry.get("day") else ""
    is_code = re.fullmatch(r"id-[0-9a-f]{10}", patient)
    stated = {"patient": "" if is_code else patient, "site": site, "date": day}
    for call, age in product(calls, {None, result.get("age")}) if line.get("options") else ():
        convention, as_given, *outputs = call
        said = [convention, age, [as_given, line["nudge"]], site]
        if fingerprint([said, patient, day, outputs]) == line["options"]:
            calls.insert(0, calls.pop(calls.index(call)))
            return stated | {"age": age, "convention": convention}
    return stated


def remove_ledger(folder: Path, table: str) -> None:
    (folder / f".spectgrade-{table}.jsonl").unlink(missing_ok=True)
    if table == "grades":
        (folder / _JOURNAL).unlink(missing_ok=True)


def _format_1_files(folder: Path, owned: Sequence[str]) -> list[str]:
    files = [name for name in owned if (folder / name).is_file()]
    if "grades.csv" in owned:
        scans = [row.get("scan", "") for row in _rows(folder)]
        scans = scans or [one["result"]["scan"] for one in _read_json_lines(folder / _JOURNAL)]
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
        return [{"entry": entry} for entry in _read_json_lines(folder / _JOURNAL)]
    listed = {row["scan"]: row for row in read_worklist_data(folder / "index.html").get("rows", ())}
    stems, lines = distinct_stems([row["scan"] for row in rows]), []
    for row in rows:
        shown = {key: listed.get(row["scan"], {}).get(key, "") for key in ("thumbnail", "origin")}
        lines.append(
            {"entry": {"result": _result(row, scale), "stem": stems[row["scan"]], **shown}}
        )
    return lines


def _rows(folder: Path, table: str = "grades") -> list[dict[str, str]]:
    if not (path := folder / f"{table}.csv").exists():
        return []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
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
    return {"pictureKey": key} | ({} if digest else {"key": key})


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


def pictures_in(page: str) -> str:
    """Cut the pictures out of a scan's page of release 0.2.0, without the saliency map."""
    found = re.search(r'(?s)<svg width="0" height="0".*?(?=<script>)', page)
    return re.sub(r'(?m)^.*class="[^"]*\banswer\b.*$', "", found[0]) if found else ""
