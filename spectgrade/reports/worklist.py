"""index.html: the batch at a glance, where a reader confirms or corrects each grade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spectgrade.model.manifest import Manifest
from spectgrade.model.results import ScanResult
from spectgrade.reports.pages import write_page
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint


@dataclass(frozen=True)
class Entry:
    result: ScanResult
    thumbnail: str = ""
    origin: str = ""


def write_worklist(
    path: Path, entries: Sequence[Entry], stems: Mapping[str, str], manifest: Manifest | None
) -> None:
    rows = [_row(entry, stems[entry.result.scan]) for entry in entries]
    # Corrections are stored under this, so that another batch's namesakes do not inherit them.
    batch = fingerprint([[row["scan"], row["thumbnail"]] for row in rows])
    data = {"batch": batch, "scale": manifest.scale if manifest else Scale().names, "rows": rows}
    write_page(path, "worklist.html", model=manifest, data=data)


def _row(entry: Entry, stem: str) -> dict[str, object]:
    result = entry.result
    return {
        "scan": result.scan,
        "page": f"reports/{stem}.html",
        "thumbnail": entry.thumbnail,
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
