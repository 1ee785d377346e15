"""Moving what an earlier release stored in a results folder into its database."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from spectgrade.batch.examination import Examination, Seen, Stated
from spectgrade.batch.store import Store, entry_from_json
from spectgrade.compat.folders import read_ledger, read_worklist_data, remove_ledger
from spectgrade.compat.spool import marked_series, posted_objects, remove_markers
from spectgrade.errors import SpectgradeError
from spectgrade.pacs.deliveries import Deliveries
from spectgrade.results.version import DICOM_KINDS, Version, dicom_files, same_ratios
from spectgrade.storage.database import Database
from spectgrade.storage.files import distinct_stems, fingerprint
from spectgrade.storage.run_record import read_record


class EarlierResults:
    """What a folder holds, in its database or still in a ledger. Reading it changes nothing."""

    def __init__(self, store: Store, table: str, scale: Sequence[str]) -> None:
        self._store, self._table, self._folder = store, table, store.database.path.parent
        self._lines = read_ledger(self._folder, table, scale) if store.is_empty else []
        self.grader: list[str] | None = store.fact("grader") or _grader_in(self._lines)
        self.needs_migration = bool(self._lines)

    def migrate(self) -> None:
        """Move every line in one transaction, and only then remove the ledger."""
        if self._lines:
            with self._store.database.transaction():
                self._store.set_fact("grader", self.grader)
                self._save_lines()
        if not self._store.is_empty:
            remove_ledger(self._folder, self._table)

    def _save_lines(self) -> None:
        saved: dict[str, Examination] = {}
        changes: dict[str, str] = {}
        posted = {stem for stem, _, _ in posted_objects(self._folder / "spool")}
        last = {line["entry"]["result"]["scan"]: line for line in self._lines}
        for line in self._lines:
            name = line["entry"]["result"]["scan"]
            earlier = saved.get(name)
            stem = earlier.stem if earlier else line["entry"].get("stem")
            examination = _examination(
                line, stem or distinct_stems([name], self._store.has_stem)[name]
            )
            if earlier and earlier.seen.digest != examination.seen.digest:
                same = same_ratios(earlier.entry.result.sbr, examination.entry.result.sbr)
                changes[name] = "details" if same else "image"
            if line is last[name]:
                examination = replace(examination, version=_version(self._folder, examination.stem))
                if name in changes and examination.stem in posted:
                    examination = _to_be_replaced(examination, changes[name])
            saved[name] = self._store.save(examination, earlier)


def holds_earlier_results(folder: Path, table: str) -> bool:
    """Whether a folder without results in its database has them from an earlier release."""
    record = read_record(folder, "grade")
    return bool(read_ledger(folder, table)) or bool(record and record.version == "0.1.0")


def migrate_without_model(database: Database, table: str) -> None:
    """Migrate a folder by the scale in its ledger or, from release 0.1.0, in its worklist."""
    folder = database.path.parent
    if lines := read_ledger(folder, table):
        scale = lines[0]["entry"]["result"].get("scale", ())
    elif not (scale := read_worklist_data(folder / "index.html").get("scale")):
        raise SpectgradeError(
            f"Release 0.1.0 did not note the scale in {folder}. Grade into it once more, with "
            "--append."
        )
    EarlierResults(Store(database, len(scale)), table, scale).migrate()


def begun_with(folder: Path, table: str) -> list[str] | None:
    """Name the model and the grader whose results a folder holds, if it holds any."""
    with closing(Database(folder, table)) as database:
        store = Store(database)
        return _grader_in(read_ledger(folder, table)) if store.is_empty else store.fact("grader")


def _grader_in(lines: list[dict[str, Any]]) -> list[str] | None:
    """Name the model and the grader of a ledger. The second is empty if it is unknown."""
    graders = (line["grader"] for line in lines if line.get("grader"))
    return [lines[0]["entry"]["result"]["model"], next(graders, "")] if lines else None


def _examination(line: dict[str, Any], stem: str) -> Examination:
    entry = replace(entry_from_json(line["entry"]), stem=stem)
    seen = Seen(line.get("place", ""), "", entry.digest, options=line.get("options", ""))
    stated = Stated(**line["stated"])
    return Examination(entry.result.scan, stem, entry, Version(), seen, stated, line["nudge"])


def _to_be_replaced(examination: Examination, change: str) -> Examination:
    """Make a scan's next result a replacement, since the old node kept most corrections back."""
    version = replace(examination.version, basis=examination.version.basis | {change: ""})
    return replace(examination, version=version, seen=replace(examination.seen, options=""))


def _version(folder: Path, stem: str) -> Version:
    """Take over a result's DICOM objects, so that the next can say that it replaces them."""
    paths = [folder / name for name in dicom_files(stem)]
    if not all(map(Path.is_file, paths)):
        return Version()
    from spectgrade.pacs.study_header import read_reference, study_details  # Slow to import.

    objects = dict(zip(DICOM_KINDS, map(read_reference, paths), strict=True))
    if not all(map(all, objects.values())):
        return Version()
    return Version({"details": fingerprint(study_details(paths[0]))}, objects=objects)


def migrate_spool(database: Database) -> None:
    """Move a spool's state from its marker files, in one transaction, and then remove those."""
    from spectgrade.pacs.study_header import read_reference

    folder = database.path.parent
    spool = folder / "spool"
    if not database.query("SELECT 1 FROM exports LIMIT 1"):
        waiting = marked_series(spool)
        finished = sorted({path.name for path in spool.glob("scans/scan-*")} - waiting.keys())
        with database.transaction():
            for arrival, name in enumerate([*finished, *waiting]):
                slices = len(list(spool.glob(f"scans/{name}/*.dcm")))
                result = (None, None) if name in waiting else (name, slices)
                database.change(
                    "INSERT INTO exports VALUES (?, ?, '', ?, ?, ?, ?, ?)",
                    *(name, name, waiting.get(name, 0), arrival, name in waiting, *result),
                )
            for stem, kind, path in posted_objects(spool):
                is_sent = path.parent.name == "sent"
                uid = read_reference(folder / f"dicom/{stem}.{kind}.dcm" if is_sent else path)[3]
                state = "delivered" if is_sent else "waiting"
                Deliveries(database).record(stem, kind, uid, path.name, state)
    remove_markers(spool)
