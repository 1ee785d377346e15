"""index.html: the batch at a glance, where a reader confirms or corrects each grade."""

from collections.abc import Sequence
from pathlib import Path

from spectgrade.model.manifest import Manifest
from spectgrade.reports.entry import Entry
from spectgrade.reports.pages import write_page
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint


def write_worklist(path: Path, entries: Sequence[Entry], manifest: Manifest | None) -> None:
    rows = [_row(entry) for entry in entries]
    # Corrections are stored under this, so that another batch's namesakes do not inherit them.
    batch = fingerprint([[row["scan"], row["thumbnail"]] for row in rows])
    data = {"batch": batch, "scale": manifest.scale if manifest else Scale().names, "rows": rows}
    write_page(path, "worklist.html", model=manifest, data=data)


def _row(entry: Entry) -> dict[str, object]:
    result = entry.result
    return {
        "scan": result.scan,
        "page": entry.page,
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
