"""The work of `serve`: from a series in the spool to its results in the folder and the outbox."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import spectgrade.pacs.objects  # noqa: F401  (Slow to import, so not left to the first scan.)
from spectgrade.errors import SpectgradeError
from spectgrade.measurement.quality import CUT_OFF
from spectgrade.model.results import ScanResult
from spectgrade.pacs.outbox import Outbox
from spectgrade.pacs.spool import Ready, Spool
from spectgrade.readers.nifti_output import nifti_image, write_nifti
from spectgrade.readers.record import Header
from spectgrade.simulation.cameras import NAMED_CAMERAS
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.storage.files import distinct_stems, fingerprint
from spectgrade.storage.output import FolderBusyError, OutputFolder, read_record
from spectgrade.workflows.batch_folder import BatchFolder, owned_entries
from spectgrade.workflows.judge import Judge
from spectgrade.workflows.scan_batch import ScanBatch
from spectgrade.workflows.scan_outputs import DICOM_KINDS, Extras, dicom_files

log = logging.getLogger(__name__)


class Node:
    def __init__(self, judge: Judge, out: Path, site: str | None, show_names: bool) -> None:
        self._judge, self._out, self._site = judge, out, site
        self._extras = Extras(reports=True, dicom=True, show_names=show_names)
        self._last_problem = ""

    def check_folder(self) -> None:
        """Whatever would fail every scan fails now."""
        judge = self._judge
        owned = owned_entries(judge, self._extras)
        output = OutputFolder(self._out, judge.command, owned, append=True)
        BatchFolder(output, judge, self._extras).earlier_lines()
        with suppress(FolderBusyError), output:
            if read_record(self._out, judge.command) is None:
                output.begin("serve", owned)  # It refuses to replace files of the user's.
                output.finish()

    def warm_up(self) -> None:
        """The first grading takes seconds longer than any other, so it is spent on a phantom."""
        rng = np.random.default_rng(0)
        (patient,) = draw_patients([1, 0, 0, 0], rng)
        volume, _ = examine(patient, NAMED_CAMERAS[0], rng, native=True)
        with TemporaryDirectory() as folder:
            phantom, extras = Path(folder, "phantom.nii.gz"), Extras(reports=True, pdf=True)
            write_nifti(phantom, nifti_image(volume, Header(), in_mni=False))
            ScanBatch.find(phantom).run(self._judge, Path(folder, "out"), extras)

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
        return replace(batch, jobs=[job]).run(self._judge, self._out, self._extras, append=True)[0]

    def _objects(self, name: str, result: ScanResult) -> dict[str, bytes]:
        """Named by their verdict, so that the PACS hears of a scan again only if that changes."""
        refusal = result.reason if result.status == "refused" else ""
        verdict = fingerprint([result.status, result.grade, refusal])[:8]
        files = dicom_files(distinct_stems([result.scan])[result.scan])
        return {
            f"{name}.{verdict}.{kind}.dcm": (self._out / file).read_bytes()
            for kind, file in zip(DICOM_KINDS, files, strict=True)
        }


def _may_lack_slices(result: ScanResult) -> bool:
    return result.status == "refused" or CUT_OFF in result.reason
