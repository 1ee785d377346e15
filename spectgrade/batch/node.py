"""The work of `serve`: from an export in the spool to its result in the folder and the outbox."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

import spectgrade.pacs.objects  # noqa: F401  (Slow to import, so not left to the first scan.)
from spectgrade.batch.continuation import refuse_other_grader
from spectgrade.batch.examination import Examination
from spectgrade.batch.folder import ResultsFolder, run_batch
from spectgrade.batch.jobs import Job, ScanBatch, place_of
from spectgrade.batch.migration import begun_with
from spectgrade.batch.scan_files import OutputOptions
from spectgrade.batch.work import ScanWork
from spectgrade.errors import SpectgradeError
from spectgrade.flags import MACHINE_FAULTS
from spectgrade.model.model import Model
from spectgrade.output_folder import FolderBusyError
from spectgrade.pacs.spool import Ready, Spool
from spectgrade.readers.nifti import nifti_image, write_nifti
from spectgrade.readers.raw_scan import Header
from spectgrade.results.result import has_flag, may_lack_slices
from spectgrade.running.runner import Runner
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.simulation.scanner import NAMED_CAMERAS
from spectgrade.storage.database import Database

log = logging.getLogger(__name__)

_Verdict = Literal["keep", "wait", "try again", "drop", "changed"]
_TRIES_AFTER_A_FAULT = 4
# The worklist holds every thumbnail, so in a full folder it is not written after every scan.
_QUICK_WORKLIST_SECONDS = 0.03
_REST_AFTER_WORKLIST = 200


class Node:
    def __init__(
        self,
        model: Model,
        database: Database,
        site: str | None,
        outputs: OutputOptions,
        deliver: bool,
    ) -> None:
        self._work, self._database = ScanWork.grading(model, outputs), database
        self._site, self._deliver = site, deliver
        self._last_problem = ""
        self._worklist_is_stale, self._worklist_due = True, 0.0

    def check_folder(self) -> None:
        """Fail now on whatever would fail every scan, and finish what a kill left undone."""
        out = self._database.path.parent
        refuse_other_grader(out, begun_with(out, self._work.table), self._work)
        with suppress(FolderBusyError):
            self._write_worklist()

    def warm_up(self) -> None:
        """Grade a phantom, since the first grading takes seconds longer than any other."""
        rng = np.random.default_rng(0)
        (patient,) = draw_patients([1, 0, 0, 0], rng)
        volume, _ = examine(patient, NAMED_CAMERAS[0], rng, native=True)
        with TemporaryDirectory() as folder:
            phantom = Path(folder, "phantom.nii.gz")
            write_nifti(phantom, nifti_image(volume, Header(), in_mni=False))
            work = replace(self._work, outputs=OutputOptions(reports=True, pdf=True))
            run_batch(ScanBatch.find(phantom), work, Path(folder, "out"), Runner())

    def attend(self, ready: Ready, spool: Spool) -> None:
        try:
            if not any(ready.folder.glob("*.dcm")):  # Someone has emptied the spool.
                spool.finish(ready)
            else:
                self._grade(ready, spool)
            self._last_problem = ""
        except Exception as error:  # Such as a full disk, or a folder that another run has locked.
            log.debug("The node failed on a scan.", exc_info=error)
            known = isinstance(error, SpectgradeError | OSError)
            problem = str(error) if known else f"spectgrade failed ({type(error).__name__})."
            if problem != self._last_problem:
                log.warning("%s will be tried again. %s", ready.series, problem)
            self._last_problem = problem
            spool.retry_later(ready)

    def catch_up(self, *, at_once: bool = False) -> None:
        """Write the worklist, if it lacks a result and has had its rest."""
        if self._worklist_is_stale and (at_once or time.monotonic() >= self._worklist_due):
            try:
                self._write_worklist()
            except (SpectgradeError, OSError):  # The next scan will say what is wrong.
                self._worklist_due = time.monotonic() + 1

    def _write_worklist(self) -> None:
        folder = ResultsFolder(self._database, self._work, append=True)
        with folder.output:
            folder.begin(ScanBatch(), by_name=True)
            self._finish(folder, with_index=True)

    def _finish(self, folder: ResultsFolder, *, with_index: bool) -> None:
        started = time.process_time()
        folder.finish(with_index=with_index)
        seconds = time.process_time() - started
        self._worklist_is_stale = not with_index
        if with_index and seconds > _QUICK_WORKLIST_SECONDS:
            self._worklist_due = time.monotonic() + _REST_AFTER_WORKLIST * seconds

    def _grade(self, ready: Ready, spool: Spool) -> None:
        folder, batch = ResultsFolder(self._database, self._work, append=True), self._batch(ready)
        verdicts: list[_Verdict] = []

        def accepts(_: Job, new: Examination) -> bool:
            verdicts.append(_verdict(ready, spool, new))
            if verdicts == ["keep"]:
                spool.note_result(ready, new.stem)
            return verdicts == ["keep"]

        with folder.output:
            jobs = folder.begin(batch, by_name=True)
            kept = folder.bring_up_to_date(jobs, Runner(), accepts=accepts, deliver=self._deliver)
            self._finish(folder, with_index=time.monotonic() >= self._worklist_due)
        if not verdicts:  # It is the very export that gave the current result.
            spool.note_result(ready, kept[0].stem)
        match verdicts or ["keep"]:
            case ["keep"] if not kept[0].version.objects and ready.failures < _TRIES_AFTER_A_FAULT:
                raise SpectgradeError("It is graded, but its DICOM objects could not be made.")
            case ["keep"]:
                log.info("%s: %s.", ready.series, kept[0].entry.result.status)
                spool.finish(ready)
            case ["wait"]:
                log.info("%s may be incomplete, so its result waits for more slices.", ready.series)
                spool.wait_for_more(ready)
            case ["try again"]:
                raise SpectgradeError("The machine could not read it, as for lack of memory.")
            case ["drop"]:
                log.warning(
                    "%s was cut short or overtaken, and replaces no result.", ready.folder.name
                )
                spool.finish(ready)

    def _batch(self, ready: Ready) -> ScanBatch:
        """Make a batch of one scan, named after its series however many slices it has so far."""
        batch = ScanBatch.find(ready.folder, site=self._site)
        job = batch.jobs[0]
        keys = replace(job.file.keys, series=job.file.keys.series or ready.series)
        file = replace(job.file, name=ready.series, path=ready.folder, series="", keys=keys)
        return replace(batch, jobs=[replace(job, file=file, place=place_of(file))], skipped=[])


def _verdict(ready: Ready, spool: Spool, new: Examination) -> _Verdict:
    """Decide whether an export's result is to be its examination's."""
    result = new.entry.result
    if spool.has_changed(ready):
        return "changed"
    if has_flag(result, *MACHINE_FAULTS) and ready.failures < _TRIES_AFTER_A_FAULT:
        return "try again"
    before, may_lack = spool.slices_graded(new.stem), may_lack_slices(result)
    is_counted = 0 < ready.expected <= ready.slices
    is_short = not is_counted and ready.slices < before
    if not ready.settled and (may_lack or is_short):
        return "wait"
    is_cut = not is_counted and (may_lack or ready.cut_off or ready.expected > 0)
    if (is_cut and (is_short or spool.has_successor(ready))) or spool.is_overtaken(ready, new.stem):
        return "drop"
    return "keep"
