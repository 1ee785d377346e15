"""The files that span a results folder's scans: its table, worklist, patients and cameras."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from spectgrade.batch.store import Store
from spectgrade.batch.work import ScanWork
from spectgrade.model.manifest import Manifest
from spectgrade.model.site_profiles import match_site
from spectgrade.readers.raw_scan import Identity
from spectgrade.reports.cameras import write_cameras_page
from spectgrade.reports.scan.worklist import old_batch, write_patient_page, write_worklist
from spectgrade.results.drift import FIRST_SCANS, Camera, CameraTrend, baseline_of
from spectgrade.results.result import Entry
from spectgrade.results.rules import FollowUp
from spectgrade.storage.files import replacing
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
    write_worklist(page, listings, store.statuses(), kept[0], work.manifest)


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
    write_cameras_page(folder / "cameras.html", trends, work.manifest)


def write_stale_patient_pages(folder: Path, store: Store, work: ScanWork) -> None:
    for page in store.stale_pages():
        entries = [
            replace(one.entry, birth_date=one.seen.keys.birth_date, sex=one.seen.keys.sex)
            for one in store.of_patient(page)
        ]
        if not entries:
            (folder / page).unlink(missing_ok=True)
            continue
        follow_up = FollowUp(entries)
        if follow_up.people_differ:
            log.warning(
                "The scans of %s differ in birth date or sex, so they may be several people's. "
                "They are not compared.",
                entries[0].patient,
            )
        show_dates = work.outputs.show_names
        write_patient_page(folder / page, follow_up, work.manifest, show_dates=show_dates)
