"""The pages that span several scans: the worklist index.html, and each patient's follow-up."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from spectgrade.compat.folders import earlier_batch, earlier_keys
from spectgrade.model.manifest import Manifest
from spectgrade.reports.pages import render_page, write_page
from spectgrade.results.result import Entry
from spectgrade.results.rules import (
    AGEING_PER_YEAR,
    LEAST_CHANGE,
    TEST_RETEST,
    FollowUp,
    protocol_of,
)
from spectgrade.scale import Scale
from spectgrade.storage.files import replacing


def write_worklist(
    path: Path,
    listings: Sequence[bytes],
    statuses: Mapping[str, int],
    earlier: object,
    manifest: Manifest | None,
) -> None:
    """Write the page around its rows, which `listing` has made once for each scan."""
    data = {"scale": manifest.scale if manifest else Scale().names, "oldBatch": earlier}
    content = {"model": manifest, "data": data | {"rows": []}, "statuses": Counter(statuses)}
    before, after = render_page("worklist.html", **content).split(b'"rows": []', 1)
    with replacing(path) as stream:
        stream.write(before + b'"rows": [')
        for number, row in enumerate(listings):
            stream.writelines([b", ", row] if number else [row])
        stream.write(b"]" + after)


def old_batch(page: Path, listings: Sequence[bytes], manifest: Manifest | None) -> object:
    """Say where a browser may hold readings from the `page` of an earlier release."""
    return earlier_batch(page, list(map(json.loads, listings)), manifest.scale if manifest else ())


def listing(entry: Entry) -> bytes:
    """Make a scan's row of the worklist, as JSON that is safe inside a script element."""
    return json.dumps(_row(entry)).replace("<", "\\u003c").encode()


def _row(entry: Entry) -> dict[str, Any]:
    result = entry.result
    return {
        "key": entry.key,
        **earlier_keys(result.scan, entry.thumbnail, result.sbr, entry.digest),
        "scan": result.scan,
        "page": entry.page,
        "patient": entry.patient,
        "patientPage": entry.patient_page,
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


def write_patient_page(
    path: Path, follow_up: FollowUp, manifest: Manifest | None, *, show_dates: bool
) -> None:
    entries = follow_up.entries
    write_page(
        path,
        "patient.html",
        patient=[*entries, *follow_up.refused][0].patient,
        follow_up=follow_up,
        dates=[date.fromordinal(one.day) if one.day and show_dates else "" for one in entries],
        techniques=list(map(protocol_of, entries)),
        model=manifest,
        limits=(TEST_RETEST, LEAST_CHANGE, AGEING_PER_YEAR),
    )
