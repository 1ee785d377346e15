"""The files that span a results folder's scans: its table, worklist, patients and cameras."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from spectgrade.batch.examination import Examination
from spectgrade.batch.store import Store
from spectgrade.batch.work import ScanWork
from spectgrade.model.manifest import Manifest
from spectgrade.model.site_profiles import match_site
from spectgrade.readers.raw_scan import Identity
from spectgrade.reports.cameras import cameras_page
from spectgrade.reports.scan.worklist import old_batch, patient_page, write_worklist
from spectgrade.results.drift import FIRST_SCANS, Camera, CameraTrend, baseline_of
from spectgrade.results.result import Entry
from spectgrade.results.rules import FollowUp
from spectgrade.storage.files import replacing, write_bytes
from spectgrade.tables.writing import format_csv

log = logging.getLogger(__name__)

_SCANS_ON_A_CHART = 200


def write_table(folder: Path, store: Store, work: ScanWork) -> None:
    with replacing(folder / f"{work.table}.csv") as stream:
        stream.write(format_csv(store.columns, ()).encode())
        stream.writelines(store.overview("row"))


def write_index(folder: Path, store: Store, work: ScanWork) -> None:
    if not (listings := store.overview("listing")):
        return
    page = folder / "index.html"
    if (kept := store.fact("old batch")) is None:
        store.set_fact("old batch", kept := [old_batch(page, listings, work.manifest)])
    write_worklist(page, listings, kept[0], work.manifest)


def camera_trend(camera: Camera, store: Store, manifest: Manifest | None) -> CameraTrend:
    points, baseline = store.points(camera, _SCANS_ON_A_CHART, latest=True), {}
    if manifest:
        baseline = match_site(manifest, camera.site, Identity(camera=camera.make)).profile.baseline
    if baseline:
        return CameraTrend(camera.name, points, baseline, is_commissioned=True)
    first = [point.figures for point in store.points(camera, FIRST_SCANS, latest=False)]
    return CameraTrend(camera.name, points, baseline_of(first), is_commissioned=False)


def warn_of_drift(entries: Iterable[Entry], store: Store, work: ScanWork) -> None:
    for camera in dict.fromkeys(map(Camera.of, entries)):
        if warning := camera_trend(camera, store, work.manifest).warning:
            log.warning("%s", warning)


def write_cameras(folder: Path, store: Store, work: ScanWork) -> None:
    trends = [camera_trend(camera, store, work.manifest) for camera in store.cameras()]
    write_bytes(folder / "cameras.html", cameras_page(trends, work.manifest))


def follow_up_of(examinations: Iterable[Examination]) -> FollowUp:
    return FollowUp(
        [
            replace(one.entry, birth_date=one.seen.keys.birth_date, sex=one.seen.keys.sex)
            for one in examinations
        ]
    )


def write_stale_patient_pages(folder: Path, store: Store, work: ScanWork) -> list[str]:
    """Also name the patients whose scans seem to be several people's."""
    doubted = []
    for page in store.stale_pages():
        if not (examinations := store.of_patient(page)):
            (folder / page).unlink(missing_ok=True)
            continue
        follow_up = follow_up_of(examinations)
        if follow_up.people_differ:
            doubted.append(examinations[0].entry.patient)
        content = patient_page(follow_up, work.manifest, show_dates=work.outputs.show_names)
        write_bytes(folder / page, content)
    return doubted
