"""Grading or measuring into a folder, a scan at a time, so that an interruption loses none."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from spectgrade.batch.continuation import describe_call, refuse_other_grader
from spectgrade.batch.identity import identified, is_unfinished_copy
from spectgrade.batch.jobs import Job, ScanBatch, nudged, stamp_of
from spectgrade.batch.migration import EarlierResults
from spectgrade.batch.overviews import (
    warn_of_drift,
    write_cameras,
    write_index,
    write_stale_patient_pages,
    write_table,
)
from spectgrade.batch.scan_files import Finished
from spectgrade.batch.store import Examination, Store
from spectgrade.batch.work import ScanWork
from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.output_folder import OutputFolder
from spectgrade.pacs.deliveries import Deliveries
from spectgrade.results.result import ScanResult, may_lack_slices, may_pass, patient_page
from spectgrade.results.version import dicom_files
from spectgrade.running.runner import Runner
from spectgrade.storage.database import Database
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.run_record import read_record
from spectgrade.tables.writing import write_csv
from spectgrade.tasks import Progress, silent

log = logging.getLogger(__name__)

# A commit waits for the disk, so results that come faster than this share one.
_SECONDS_BETWEEN_COMMITS = 0.5


def run_batch(
    batch: ScanBatch,
    work: ScanWork,
    out: StrPath | None,
    runner: Runner,
    *,
    overwrite: bool = False,
    append: bool = False,
    progress: Progress = silent,
) -> list[ScanResult]:
    """Do the work on every scan of a batch, and keep the results in `out` if that is given."""
    if out is None:
        if work.outputs.folders or append:
            raise SpectgradeError(
                "reports, save_aligned, pdf, dicom and append need an out folder."
            )
        nudges = batch.alignment.nudges_of([job.file.name for job in batch.jobs])
        jobs = [nudged(job, nudges.get(job.file.name, ())) for job in batch.jobs]
        return [one.examination.entry.result for one in work.on_all(jobs, runner, progress)]
    if work.outputs.dicom and {job.file.kind for job in batch.jobs} == {"nifti"}:
        log.warning("No DICOM objects are written, since none of the scans is DICOM.")
    with closing(Database(Path(out), work.table)) as database:
        options = {"overwrite": overwrite, "append": append, "wait": append}
        folder = ResultsFolder(database, work, batch.inputs, **options)
        with folder.output:
            examinations = folder.add(batch, runner, progress)
    return [
        replace(one.entry.result, identity=job.file.identity)
        for one, job in zip(examinations, batch.jobs, strict=True)
    ]


def _is_no_mere_part(job: Job, new: Examination) -> bool:
    """Turn down the result of a known series that has lost slices, as while it is moved."""
    if (
        job.earlier
        and new.seen.n_files < job.earlier.seen.n_files
        and may_lack_slices(new.entry.result)
    ):
        log.warning("%s lacks slices now, so its earlier result stands.", new.name)
        return False
    return True


class ResultsFolder:
    """Enter its `output` to hold the folder, and then `add` a batch."""

    def __init__(
        self,
        database: Database,
        work: ScanWork,
        inputs: Sequence[StrPath | None] = (),
        *,
        overwrite: bool = False,
        append: bool = False,
        wait: bool = False,
    ) -> None:
        self._path, self._overwrite = database.path.parent, overwrite
        record = read_record(self._path, work.command)
        if record and not overwrite and (append or not record.finished):
            work = replace(work, outputs=work.outputs.joined_with(record.owned))
        self._work, self._outputs = work, work.outputs
        self._store = Store(database, len(work.scale))
        self._deliveries = Deliveries(database)
        self._overviews = [f"{work.table}.csv", "cameras.html"]
        self._overviews += ["index.html"] if work.outputs.reports else []
        self.output = OutputFolder(
            self._path,
            work.command,
            [*self._overviews, "skipped.csv", database.path.name, *work.outputs.folders],
            overwrite=overwrite,
            append=append,
            wait=wait,
            inputs=[work.model.folder if work.model else None, *inputs],
        )

    def add(
        self, batch: ScanBatch, runner: Runner, progress: Progress = silent
    ) -> list[Examination]:
        """Give the batch's examinations, and work only on those that lack a current result."""
        jobs = self.begin(batch, by_name=False)
        examinations = self.bring_up_to_date(jobs, runner, progress)
        if batch.skipped:
            write_csv(self._path / "skipped.csv", ("scan", "reason"), map(asdict, batch.skipped))
        if self._store.is_empty:  # A scheduled job's first inbox may be, and it reads the headings.
            write_table(self._path, self._store, self._work)
        self.finish()
        return examinations

    def begin(self, batch: ScanBatch, *, by_name: bool) -> list[Job]:
        """Identify the scans, and announce the files that may be written for them.

        With `by_name`, the scans' names are known to be unique to their examinations.
        """
        store, output, work = self._store, self.output, self._work
        if self._overwrite:
            jobs = identified(batch, Store(Database.absent()), work.method, by_name)
        else:
            jobs = self._identified_among_earlier(batch, by_name)
        files = [name for name in self._files(jobs, bool(batch.skipped)) if not store.owns(name)]
        if self._overwrite and store.database.exists:
            output.refuse_to_replace(files)
            output.remove(store.files())
            store.clear()
            files = self._files(jobs, bool(batch.skipped))
        output.begin(
            describe_call(work, batch.jobs, jobs), files, spared=[store.database.path.name]
        )
        return jobs

    def bring_up_to_date(
        self,
        jobs: Sequence[Job],
        runner: Runner,
        progress: Progress = silent,
        accepts: Callable[[Job, Examination], bool] = _is_no_mere_part,
        deliver: bool = False,
    ) -> list[Examination]:
        """Give the jobs' examinations, less any new one whose result is not accepted.

        With `deliver` the results go to the outbox. So do those whose earlier ones went there.
        """
        waiting = [job for job in jobs if not self._is_current(job, deliver)]
        current = self._note_sightings(jobs, {job.stem for job in waiting}, deliver)
        unsaved: list[tuple[Job, Examination, bool]] = []

        def commit() -> None:
            with self._store.database.transaction():
                self._store.set_fact("grader", self._work.names_of_grader)
                for job, examination, was_lost in unsaved:
                    current[job.stem] = self._store.save(examination, job.earlier)
                    self._deliveries.post(job.stem, examination.version, deliver, again=was_lost)
            unsaved.clear()

        last_commit = 0.0
        try:
            for finished, job in zip(
                self._work.on_all(waiting, runner, progress), waiting, strict=True
            ):
                one = self._unless_changed(finished, job)
                if accepts(job, one.examination) and not _earlier_stands(job, one.examination):
                    was_lost = self._has_lost_objects(job)
                    self._write_files(one)
                    unsaved.append((job, one.examination, was_lost))
                if unsaved and time.monotonic() - last_commit > _SECONDS_BETWEEN_COMMITS:
                    commit()
                    last_commit = time.monotonic()
        finally:
            if unsaved:
                commit()
        examinations = [current[job.stem] for job in jobs if job.stem in current]
        if examinations:
            self._tidy_rows(jobs, examinations)
            new = [current[job.stem].entry for job in waiting if job.stem in current]
            warn_of_drift(new, self._store, self._work)
        return examinations

    def finish(self, *, with_index: bool = True) -> None:
        if not self._store.is_empty:
            write_table(self._path, self._store, self._work)
            if with_index:
                write_cameras(self._path, self._store, self._work)
        if self._outputs.reports:
            write_stale_patient_pages(self._path, self._store, self._work)
            if with_index:
                write_index(self._path, self._store, self._work)
        # The record is read and written for every scan of the node, so it has to stay short.
        in_subfolders = {name for name in self.output.written() if "/" in name}
        if self._store.database.exists:
            self._store.note_written(sorted(in_subfolders))
        self.output.finish(listed_elsewhere=in_subfolders)

    def _identified_among_earlier(self, batch: ScanBatch, by_name: bool) -> list[Job]:
        """Migrate an earlier release's folder, but only for a call that may add to it."""
        store, work = self._store, self._work
        earlier = EarlierResults(store, work)
        if self.output.appending:
            refuse_other_grader(self._path, earlier.grader, work)
        elif earlier.needs_migration:
            unplaced = identified(batch, store, work.method, by_name)
            self.output.refuse_other_call(describe_call(work, batch.jobs, unplaced))
        earlier.migrate()
        return identified(batch, store, work.method, by_name)

    def _files(self, jobs: Sequence[Job], any_skipped: bool) -> list[str]:
        files = [*self._overviews, *(["skipped.csv"] if any_skipped else [])]
        if self._outputs.reports:
            files += {patient_page(job.patient) for job in jobs if job.patient}
            files += self._store.stale_pages()
        return files + [name for job in jobs for name in self._outputs.files(job.stem)]

    def _is_current(self, job: Job, deliver: bool) -> bool:
        """Whether a scan's stored result still holds, and its files are all there."""
        if (earlier := job.earlier) is None or may_pass(earlier.entry.result):
            return False
        seen = earlier.seen
        if not (seen.place or self.output.appending):  # From the journal of this very call.
            return True
        if seen.options != self._work.options(job) or (deliver and not earlier.version.objects):
            return False
        if seen.stamp != job.stamp and seen.digest != job.file.digest():
            return False
        absent = [] if earlier.entry.result.sbr else ["aligned"]
        absent += [] if job.file.kind == "dicom" else ["dicom"]
        files = (name for name in self._outputs.files(job.stem) if name.split("/")[0] not in absent)
        return all((self._path / name).is_file() for name in files)

    def _note_sightings(
        self, jobs: Sequence[Job], waiting: set[str], deliver: bool
    ) -> dict[str, Examination]:
        """Store where the known scans lie now, and which are about to have their files replaced."""
        known = {job.stem: job.earlier for job in jobs if job.earlier}
        if not known:
            return known
        with self._store.database.transaction():
            for job in jobs:
                if not (earlier := job.earlier):
                    continue
                if job.stem in waiting:
                    seen = replace(earlier.seen, options="")
                else:
                    digest, keys = earlier.seen.digest or job.file.digest(), job.file.keys
                    seen = replace(earlier.seen, place=job.place, stamp=job.stamp)
                    seen = replace(seen, digest=digest, keys=keys, n_files=len(job.file.files))
                    self._deliveries.post(job.stem, earlier.version, deliver)
                stated = earlier.stated if job.stem in waiting else job.stated
                if (sighted := replace(earlier, seen=seen, stated=stated)) != earlier:
                    self._store.save(sighted, earlier)
                is_lost = not (self._path / earlier.entry.patient_page).exists()
                if is_lost or seen.keys != earlier.seen.keys:
                    self._store.mark_stale([earlier.entry.patient_page])
        return known

    def _unless_changed(self, finished: Finished, job: Job) -> Finished:
        if stamp_of(job.file) == job.stamp:
            return finished
        changed = replace(job, file=replace(job.file, problem=Code.FILE_CHANGED()))
        refusal = self._work.on_one(changed)
        # Its digest is of neither the scan that was found nor, for sure, of the next.
        seen = replace(refusal.examination.seen, digest="", stamp="")
        return replace(refusal, examination=replace(refusal.examination, seen=seen))

    def _has_lost_objects(self, job: Job) -> bool:
        had_them = bool(job.earlier and job.earlier.version.objects)
        return had_them and not all((self._path / name).exists() for name in dicom_files(job.stem))

    def _write_files(self, finished: Finished) -> None:
        # Or a scan that is now refused would keep its old volume.
        for name in set(self._outputs.files(finished.examination.stem)) - finished.files.keys():
            (self._path / name).unlink(missing_ok=True)
        for name, content in finished.files.items():
            write_bytes(self._path / name, content)
        for warning in finished.warnings:
            log.warning("%s", warning)

    def _tidy_rows(self, jobs: Sequence[Job], examinations: Sequence[Examination]) -> None:
        """Put the batch's rows last, and drop the refusal of a copy that is now whole."""
        own = {one.id for one in examinations}
        with self._store.database.transaction():
            self._store.move_to_end(examinations)
            for job in jobs:
                for other in self._store.find("place", job.place) if job.earlier else ():
                    if other.id not in own and is_unfinished_copy(other):
                        self._store.drop_row(other)
                        self.output.remove(self._outputs.files(other.stem))


def _earlier_stands(job: Job, new: Examination) -> bool:
    """Whether a refusal that may pass would replace ratios. Warn of that, and of a replacement."""
    if not job.earlier:
        return False
    if job.earlier.entry.result.sbr and may_pass(new.entry.result):
        flags = ", ".join(new.entry.result.flags)
        log.warning("%s cannot be read now (%s), so its earlier result stands.", new.name, flags)
        return True
    if new.version.why and new.version.made != job.earlier.version.made:
        log.warning("%s: %s", new.name, new.version.statement)
    return False
