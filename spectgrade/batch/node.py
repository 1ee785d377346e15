"""The work of `serve`: from a series in the spool to its results in the folder and the outbox."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import spectgrade.pacs.objects  # noqa: F401  (Slow to import, so not left to the first scan.)
from spectgrade.batch.folder import ResultsFolder, run_batch
from spectgrade.batch.jobs import ScanBatch
from spectgrade.batch.work import DICOM_KINDS, OutputOptions, ScanWork, dicom_files
from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.model.model import Model
from spectgrade.output_folder import FolderBusyError
from spectgrade.pacs.outbox import Outbox
from spectgrade.pacs.spool import Ready, Spool
from spectgrade.readers.nifti import nifti_image, write_nifti
from spectgrade.readers.raw_scan import Header
from spectgrade.results.result import ScanResult, has_flag
from spectgrade.running.runner import Runner
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.simulation.scanner import NAMED_CAMERAS
from spectgrade.storage.files import distinct_stems, fingerprint
from spectgrade.storage.run_record import read_record

log = logging.getLogger(__name__)


class Node:
    def __init__(self, model: Model, out: Path, site: str | None, show_names: bool) -> None:
        outputs = OutputOptions(reports=True, dicom=True, show_names=show_names)
        self._work, self._out, self._site = ScanWork.grading(model, outputs), out, site
        self._last_problem = ""

    def check_folder(self) -> None:
        """Fail now on whatever would fail every scan."""
        folder = ResultsFolder(self._out, self._work, append=True)
        folder.earlier_lines()
        with suppress(FolderBusyError), folder.output as output:
            if read_record(self._out, self._work.command) is None:
                output.begin("serve", folder.owned)  # It refuses to replace files of the user's.
                output.finish()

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

    def attend(self, ready: Ready, spool: Spool, outbox: Outbox | None) -> None:
        name = ready.folder.name
        try:
            if not any(ready.folder.glob("*.dcm")):  # Someone has emptied the spool.
                spool.finish(ready)
                return
            result = self._grade(ready.folder)
            if spool.has_grown(ready):
                return
            if not ready.settled and _may_lack_slices(result):
                log.info("%s may be incomplete, so its result waits for more slices.", name)
                spool.wait_for_more(ready)
                return
            log.info("%s: %s.", name, result.status)  # A reason may quote the header.
            if outbox:
                outbox.post(self._objects(name, result))
            spool.finish(ready)
            self._last_problem = ""
        except Exception as error:  # Such as a full disk, or a folder that another run has locked.
            known = isinstance(error, SpectgradeError | OSError)
            problem = str(error) if known else f"spectgrade failed ({type(error).__name__})."
            if problem != self._last_problem:
                log.warning("%s will be tried again. %s", name, problem)
            self._last_problem = problem
            spool.retry_later(ready)

    def _grade(self, folder: Path) -> ScanResult:
        batch = ScanBatch.find(folder, site=self._site)
        # Named after the folder, so that a series keeps its row as it grows from one slice.
        first = batch.jobs[0]
        job = replace(first, file=replace(first.file, path=folder, series="")).renamed(folder.name)
        return run_batch(replace(batch, jobs=[job]), self._work, self._out, Runner(), append=True)[
            0
        ]

    def _objects(self, name: str, result: ScanResult) -> dict[str, bytes]:
        """Read a result's objects, named by its verdict so that only a change is sent again."""
        refusal = result.reason if result.status == "refused" else ""
        verdict = fingerprint([result.status, result.grade, refusal])[:8]
        files = dicom_files(distinct_stems([result.scan])[result.scan])
        return {
            f"{name}.{verdict}.{kind}.dcm": (self._out / file).read_bytes()
            for kind, file in zip(DICOM_KINDS, files, strict=True)
        }


def _may_lack_slices(result: ScanResult) -> bool:
    doubts = (Code.STRIATUM_CUT_OFF, Code.REFERENCE_CUT_OFF, Code.EARLIER_RELEASE)
    return result.status == "refused" or has_flag(result, *doubts)
