"""What `grade`, `measure` and `serve` share: finding the scans, and working through them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from spectgrade.alignment.record import Guidance
from spectgrade.cohort.details import find_details
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.patients import patient_of
from spectgrade.cohort.sessions import scan_dates
from spectgrade.cohort.steering import Steering
from spectgrade.errors import SpectgradeError
from spectgrade.measurement.scan import Request
from spectgrade.model.manifest import read_stored_manifest
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.laterality import parse_convention
from spectgrade.readers.scan_files import ScanFile
from spectgrade.running.runner import Runner
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder, read_record
from spectgrade.tasks import Progress, silent
from spectgrade.workflows.batch_folder import BatchFolder, owned_entries
from spectgrade.workflows.judge import Judge
from spectgrade.workflows.scan_outputs import Extras
from spectgrade.workflows.scan_work import Job, ScanWork

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScanBatch:
    inputs: list[StrPath | None]
    jobs: list[Job]
    skipped: list[Finding]

    @classmethod
    def find(
        cls,
        scans: StrPath | Sequence[StrPath],
        *,
        ages: StrPath | None = None,
        site: str | None = None,
        convention: str | None = None,
        alignment: str = "auto",
        nudges: StrPath | None = None,
    ) -> "ScanBatch":
        sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
        sides, steering = parse_convention(convention), Steering.read(alignment, nudges)
        found = find_scans(sources)
        skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        log_findings(skipped)
        details = find_details(found.scans, sources, Path(ages) if ages else None)
        guidance = steering.guidance([file.name for file in found.scans])

        def job(file: ScanFile) -> Job:
            name = file.name
            own_site = site or details.sites.get(name, "")
            return Job(
                Request(file, sides, details.ages.get(name), guidance[name], own_site),
                file,
                patient=patient_of(name, details.patients.get(name, ""), file.identity),
                date=details.dates.get(name)
                or min(scan_dates([name], {name: file.identity}), default=""),
            )

        return cls(
            [*sources, ages, nudges], [job(file.absolute()) for file in found.scans], skipped
        )

    def run(
        self,
        judge: Judge,
        out: StrPath | None,
        extras: Extras,
        *,
        runner: Runner | None = None,
        overwrite: bool = False,
        append: bool = False,
        progress: Progress = silent,
    ) -> list[ScanResult]:
        stored, runner = judge.stored, runner or Runner()
        if out is None:
            if extras.folders or append:
                raise SpectgradeError(
                    "reports, save_aligned, pdf, dicom and append need an out folder."
                )
            finished = ScanWork(judge, extras).on_all(self.jobs, runner, progress)
            return [one.entry.result for one in finished]
        if extras.dicom and not any(job.file.kind == "dicom" for job in self.jobs):
            log.warning("No DICOM objects are written, since none of the scans is DICOM.")
        if append and (record := read_record(Path(out), judge.command)):
            extras = extras.joined_with(record.owned)
        with OutputFolder(
            out,
            judge.command,
            owned_entries(judge, extras),
            overwrite=overwrite,
            append=append,
            inputs=[stored.folder if stored else None, *self.inputs],
        ) as output:
            folder, call = BatchFolder(output, judge, extras), self._call(stored, extras)
            return folder.run(self.jobs, self.skipped, call, runner, progress)

    def _call(self, stored: StoredModel | None, extras: Extras) -> list[Any]:
        """For a format-1 model, as release 0.1.0 wrote it, so that its runs can be resumed."""
        described, requests = None, {job.file.name: job.request for job in self.jobs}
        if stored:
            described = read_stored_manifest(stored.folder)
            grading = stored.manifest.config.grading
            unused = set() if grading.rule == "sensitivity" else {"sensitivity"}
            described["config"]["grading"] = grading.model_dump(mode="json", exclude=unused)
        stamps = [job.file.stamp() for job in self.jobs]
        ages = {name: request.age for name, request in requests.items() if request.age}
        released = [extras.reports, extras.save_aligned, extras.saliency, extras.show_names]
        call = [[described, stamps], ages, self.jobs[0].request.convention, *released]
        if extras.pdf or extras.dicom:
            call.append(extras.folders)
        for name, request in requests.items():
            if request.guidance != Guidance() or (stored and stored.manifest.profiles):
                call.append([name, astuple(request.guidance), request.site])
        return call
