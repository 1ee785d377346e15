"""The pages that span several scans: the worklist index.html, and each patient's follow-up."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from spectgrade.compat.folders import earlier_batch, earlier_keys
from spectgrade.model.manifest import Manifest
from spectgrade.reports.pages import write_page
from spectgrade.results.result import Entry
from spectgrade.results.rules import (
    AGEING_PER_YEAR,
    LEAST_CHANGE,
    TEST_RETEST,
    FollowUp,
    protocol_of,
)
from spectgrade.scale import Scale


def write_worklist(path: Path, entries: Sequence[Entry], manifest: Manifest | None) -> None:
    scans_per_patient = Counter(entry.patient_page for entry in entries)
    rows = [_row(entry, scans_per_patient[entry.patient_page] > 1) for entry in entries]
    data = {
        "scale": manifest.scale if manifest else Scale().names,
        "rows": rows,
        "oldBatch": earlier_batch(path, rows, manifest.scale if manifest else ()),
    }
    write_page(path, "worklist.html", model=manifest, data=data)


def _row(entry: Entry, has_follow_up: bool) -> dict[str, Any]:
    result = entry.result
    return {
        "key": entry.key,
        **earlier_keys(result.scan, entry.thumbnail, result.sbr, entry.digest),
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


def write_patient_pages(
    folder: Path, entries: Sequence[Entry], manifest: Manifest | None, *, show_dates: bool
) -> None:
    by_page = defaultdict(list)
    for entry in entries:
        by_page[entry.patient_page].append(entry)
    for page, own in by_page.items():
        follow_up = FollowUp(own)
        dates = [
            date.fromordinal(one.day) if one.day and show_dates else "" for one in follow_up.entries
        ]
        write_page(
            folder / page,
            "patient.html",
            patient=own[0].patient,
            follow_up=follow_up,
            dates=dates,
            techniques=list(map(protocol_of, follow_up.entries)),
            model=manifest,
            limits=(TEST_RETEST, LEAST_CHANGE, AGEING_PER_YEAR),
        )
