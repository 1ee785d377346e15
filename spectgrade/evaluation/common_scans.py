"""The scans that all of several graders have, however each table names them."""

from collections.abc import Mapping, Sequence

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.matching import ScanIndex
from spectgrade.errors import SpectgradeError
from spectgrade.evaluation.predictions import Prediction


def on_common_scans(
    graders: Mapping[str, Sequence[Prediction]], scans: Sequence[str]
) -> tuple[dict[str, list[Prediction]], list[Finding]]:
    """`scans` are named as by the first grader. Also a finding for each that some grader lacks."""
    (first, own), *others = graders.items()
    rows = {first: {row.scan: row for row in own}}
    index = ScanIndex(list(rows[first]) if others else [])
    for name, predictions in others:
        rows[name] = {}
        for row in predictions:
            match = index.match(row.scan)
            if len(match.scans) > 1 or rows[name].keys() & match.scans:
                raise SpectgradeError(
                    f"{name}: '{row.scan}' fits several scans of {first}, or one that has a row "
                    "already. Name the scans alike in all the tables."
                )
            if match.scans and (row.grade is not None or row.score is not None):
                rows[name][match.scans[0]] = row
    lacking = {scan: [name for name in rows if scan not in rows[name]] for scan in scans}
    findings = [
        Finding(scan, "skipped", f"It has no result from {', '.join(names)}.")
        for scan, names in lacking.items()
        if names
    ]
    common = [scan for scan in scans if not lacking[scan]]
    return {name: [own[scan] for scan in common] for name, own in rows.items()}, findings
