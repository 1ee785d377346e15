"""Grading or measuring into a folder, a scan at a time, so that an interruption loses none."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

from spectgrade.batch.continuation import describe_call, refuse_other_grader
from spectgrade.batch.examination import Examination, Place, Recipe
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
from spectgrade.batch.readings import readers_work
from spectgrade.batch.regions import lookup_tables
from spectgrade.batch.scan_files import Finished
from spectgrade.batch.store import Store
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
            self._keep_readings()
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
            current.update(self._save(unsaved, deliver))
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

    def revise(self, job: Job) -> None:
        """Make one known examination again, with a reader's nudge or conclusion.

        The run record is left alone, so that an interrupted run can still be resumed.
        """
        finished = self._unless_changed(self._work.on_one(job), job)
        _check_revision(job, finished)
        self._note_sightings([job], {job.stem}, deliver=False)
        self._store.own(list(finished.files))
        self._write_files(finished)
        self._save([(job, finished.examination, False)], deliver=False)
        self._write_overviews(with_index=True)

    def finish(self, *, with_index: bool = True) -> None:
        for patient in self._write_overviews(with_index):
            log.warning(
                "The scans of %s differ in birth date or sex, so they may be several people's. "
                "They are not compared.",
                patient,
            )
        # The record is read and written for every scan of the node, so it has to stay short.
        in_subfolders = {name for name in self.output.written() if "/" in name}
        if self._store.database.exists:
            self._store.note_written(sorted(in_subfolders))
        self.output.finish(listed_elsewhere=in_subfolders)

    def _write_overviews(self, with_index: bool) -> list[str]:
        """Also name the patients whose scans seem to be several people's."""
        arguments = (self._path, self._store, self._work)
        if not self._store.is_empty:
            write_table(*arguments)
            if with_index:
                write_cameras(*arguments)
        for name, content in lookup_tables().items() if self._outputs.save_regions else ():
            write_bytes(self._path / name, content)
        if not self._outputs.reports:
            return []
        if with_index:
            write_index(*arguments)
        return write_stale_patient_pages(*arguments)

    def _save(
        self, finished: Sequence[tuple[Job, Examination, bool]], deliver: bool
    ) -> dict[str, Examination]:
        """Store results, each with whether its DICOM objects were lost, and queue the objects."""
        saved = {}
        with self._store.database.transaction():
            self._note_grader()
            for job, examination, was_lost in finished:
                with_recipe = replace(examination, recipe=self._recipe(job))
                saved[job.stem] = self._store.save(with_recipe, job.earlier)
                self._deliveries.post(job.stem, examination.version, deliver, again=was_lost)
        return saved

    def _note_grader(self) -> None:
        self._store.set_fact("grader", self._work.names_of_grader)
        if (model := self._work.model) and model.folder:
            place, rule = Place.of(model.folder, self._path), model.manifest.config.grading
            self._store.set_fact(
                "model", [asdict(place), rule.model_dump(mode="json", exclude={"coverage"})]
            )

    def _recipe(self, job: Job) -> Recipe:
        files = job.file.files
        folder = Place.of(files[0].parent, self._path)
        return Recipe(
            folder, [path.name for path in files], job.alignment.as_given, vars(self._outputs)
        )

    def _keep_readings(self) -> None:
        """Save the readers' work in a folder that is about to be overwritten. It is no result."""
        for kind, table in readers_work(self._store).items():
            write_bytes(path := self._path / f"{kind}-{datetime.now():%Y%m%d-%H%M%S}.csv", table)
            log.warning("The folder's %s are kept in %s.", kind, path)

    def _identified_among_earlier(self, batch: ScanBatch, by_name: bool) -> list[Job]:
        """Migrate an earlier release's folder, but only for a call that may add to it."""
        store, work = self._store, self._work
        earlier = EarlierResults(store, work.table, work.scale)
        if self.output.appending:
            refuse_other_grader(self._path, earlier.grader, work)
        elif earlier.needs_migration:
            unplaced = identified(batch, store, work.method, by_name)
            self.output.refuse_other_call(describe_call(work, batch.jobs, unplaced))
        earlier.migrate()
        return identified(batch, store, work.method, by_name)

    def _files(self, jobs: Sequence[Job], any_skipped: bool) -> list[str]:
        files = [*self._overviews, *(["skipped.csv"] if any_skipped else [])]
        files += lookup_tables() if self._outputs.save_regions else ()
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
        absent = [] if earlier.entry.result.sbr else ["aligned", "regions"]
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
                sighted = replace(earlier, seen=seen)
                if job.stem not in waiting:
                    sighted = replace(sighted, stated=job.stated, recipe=self._recipe(job))
                if sighted != earlier:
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
            self._note_grader()
            self._store.move_to_end(examinations)
            for job in jobs:
                for other in self._store.find("place", job.place) if job.earlier else ():
                    if other.id not in own and is_unfinished_copy(other):
                        self._store.drop_row(other)
                        self.output.remove(self._outputs.files(other.stem))


def _check_revision(job: Job, finished: Finished) -> None:
    new = finished.examination
    result = new.entry.result
    if may_pass(result) or (
        result.status == "refused" and job.request.moved_by and not job.conclusion
    ):
        raise SpectgradeError(f"Like this, the scan is refused. {result.reason}")
    if finished.warnings:
        raise SpectgradeError(" ".join(finished.warnings))
    if job.conclusion and job.earlier and new.version.number != job.earlier.version.number:
        raise SpectgradeError(
            "The scan now gives another result than the one that you read. Grade it again with "
            "--append, and read that."
        )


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
