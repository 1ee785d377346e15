"""The pages that span several scans: the worklist index.html, and each patient's follow-up."""

import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from spectgrade.compat.folders import earlier_batch, earlier_keys
from spectgrade.model.manifest import Manifest
from spectgrade.reports.pages import render_page
from spectgrade.results.result import Entry, ScanResult
from spectgrade.results.rules import (
    AGEING_PER_YEAR,
    LEAST_CHANGE,
    TEST_RETEST,
    FollowUp,
    is_unreliable,
    may_be_no_datscan,
    protocol_of,
)
from spectgrade.results.version import Version
from spectgrade.scale import Scale
from spectgrade.storage.files import replacing


def write_worklist(
    path: Path,
    listings: Sequence[bytes],
    earlier: object,
    manifest: Manifest | None,
) -> None:
    """Write the page around its rows, which `listing` has made once for each scan."""
    data = {"scale": manifest.scale if manifest else Scale().names, "oldBatch": earlier}
    content = {"model": manifest, "data": data | {"rows": []}}
    before, after = render_page("worklist.html", **content).split(b'"rows": []', 1)
    with replacing(path) as stream:
        stream.write(before + b'"rows": [')
        for number, row in enumerate(listings):
            stream.writelines([b", ", row] if number else [row])
        stream.write(b"]" + after)


def old_batch(page: Path, listings: Sequence[bytes], manifest: Manifest | None) -> object:
    """Say where a browser may hold readings from the `page` of an earlier release."""
    return earlier_batch(page, list(map(json.loads, listings)), manifest.scale if manifest else ())


def listing(entry: Entry, version: Version) -> bytes:
    """Make a scan's row of the worklist, as JSON that is safe inside a script element."""
    return (
        json.dumps(_row(entry) | _answers(entry.result, version)).replace("<", "\\u003c").encode()
    )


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
        "age": result.age,
        "origin": entry.origin,
    }


def _answers(result: ScanResult, version: Version) -> dict[str, Any]:
    is_sure = not is_unreliable(result)
    return {
        "status": result.status,
        "grade": None if may_be_no_datscan(result) else result.grade,
        "low": result.grade_low if is_sure else None,
        "high": result.grade_high if is_sure else None,
        "abnormal": result.p_abnormal if is_sure else None,
        "left": result.sbr.get("putamen_left"),
        "right": result.sbr.get("putamen_right"),
        "reason": result.reason,
        "finalisedBy": version.conclusion.reader if version.conclusion else "",
        "lostConclusion": version.lost_conclusion,
    }


def patient_page(
    follow_up: FollowUp, model: object, *, show_dates: bool, **served: object
) -> bytes:
    entries = follow_up.entries
    return render_page(
        "patient.html",
        patient=[*entries, *follow_up.refused][0].patient,
        follow_up=follow_up,
        dates=[date.fromordinal(one.day) if one.day and show_dates else "" for one in entries],
        techniques=list(map(protocol_of, entries)),
        model=model,
        limits=(TEST_RETEST, LEAST_CHANGE, AGEING_PER_YEAR),
        **{"readings": None, "blinded": False} | served,
    )
