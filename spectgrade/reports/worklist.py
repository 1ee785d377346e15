"""index.html: the batch at a glance, where a reader confirms or corrects each grade."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spectgrade.model.manifest import Manifest
from spectgrade.reports.entry import Entry
from spectgrade.reports.pages import write_page
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint


def write_worklist(path: Path, entries: Sequence[Entry], manifest: Manifest | None) -> None:
    scans_per_patient = Counter(entry.patient_page for entry in entries)
    rows = [_row(entry, scans_per_patient[entry.patient_page] > 1) for entry in entries]
    data = {
        "scale": manifest.scale if manifest else Scale().names,
        "rows": rows,
        "oldBatch": _find_old_batch(path, rows, manifest),
    }
    write_page(path, "worklist.html", model=manifest, data=data)


def _row(entry: Entry, has_follow_up: bool) -> dict[str, Any]:
    result = entry.result
    # A scan kept from release 0.1.0 has no digest to tell it from its namesakes.
    picture_key = _picture_key(result.scan, entry.thumbnail or fingerprint(result.sbr))
    return {
        "key": entry.key if entry.digest else picture_key,
        "pictureKey": picture_key,
        "hasOldPage": not entry.digest,
        "scan": result.scan,
        "page": entry.page,
        "patient": entry.patient,
        "patientPage": entry.patient_page if has_follow_up else "",
        "site": entry.site or result.site,
        "thumbnail": entry.thumbnail,
        "sidesKnown": entry.sides_known,
        "status": result.status,
        "grade": result.grade,
        "low": result.grade_low,
        "high": result.grade_high,
        "abnormal": result.p_abnormal,
        "left": result.sbr.get("putamen_left"),
        "right": result.sbr.get("putamen_right"),
        "reason": result.reason,
        "age": result.age,
        "origin": entry.origin,
    }


def _picture_key(scan: str, thumbnail: str) -> str:
    return fingerprint([scan, thumbnail])


def _find_old_batch(
    path: Path, rows: list[dict[str, Any]], manifest: Manifest | None
) -> dict[str, Any] | None:
    """Where release 0.1.0 may have stored readings of these scans, as ranks by scan name.

    That is the batch of the page about to be replaced, or else this very batch.
    """
    page = _data_of(path)
    if "batch" in page:
        return _old_batch(page["rows"], page["scale"])
    if "oldBatch" in page:
        return page["oldBatch"]
    return _old_batch(rows, manifest.scale) if manifest else None


def _old_batch(rows: list[dict[str, Any]], scale: Sequence[str]) -> dict[str, Any]:
    return {
        "batch": fingerprint([[row["scan"], row["thumbnail"]] for row in rows]),
        "scale": scale,
        "pictureKeys": [_picture_key(row["scan"], row["thumbnail"]) for row in rows],
    }


def _data_of(path: Path) -> dict[str, Any]:
    try:
        found = re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))
        return json.loads(found[1]) if found else {}
    except (OSError, ValueError):
        return {}
