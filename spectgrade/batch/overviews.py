"""The files that span a results folder's scans: its table, its worklist and its patients' pages."""

import logging
from dataclasses import replace
from pathlib import Path

from spectgrade.batch.store import Store
from spectgrade.batch.work import ScanWork
from spectgrade.reports.scan.worklist import old_batch, write_patient_page, write_worklist
from spectgrade.results.rules import FollowUp
from spectgrade.storage.files import replacing
from spectgrade.tables.writing import format_csv

log = logging.getLogger(__name__)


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
