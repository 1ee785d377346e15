"""All the work on one scan of a batch. It writes nothing, so that any worker can do it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from spectgrade.errors import DeviceError
from spectgrade.measurement.pipeline import SECONDS_TO_LOAD, explain_failure, load
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.readers.scan_files import ScanFile
from spectgrade.reports.brain_images import thumbnail
from spectgrade.reports.entry import Entry
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint
from spectgrade.tasks import Progress
from spectgrade.workflows.judge import Judge
from spectgrade.workflows.scan_outputs import Extras, dicom_files, scan_outputs

_SECONDS_TO_DRAW = 0.2


@dataclass(frozen=True)
class Job:
    request: Request
    file: ScanFile
    patient: str
    date: str
    stem: str = ""
    """Of its files' names."""

    def renamed(self, name: str) -> "Job":
        file = replace(self.file, name=name)
        return replace(self, file=file, request=replace(self.request, source=file))

    @property
    def place(self) -> str:
        return fingerprint([str(self.file.path.resolve()), self.file.series])

    @property
    def stamp(self) -> str:
        return fingerprint(self.file.stamp()[1:])


@dataclass(frozen=True)
class Finished:
    entry: Entry
    files: dict[str, bytes] = field(default_factory=dict)
    warning: str = ""


@dataclass(frozen=True)
class ScanWork:
    judge: Judge
    extras: Extras

    def on_all(self, jobs: Sequence[Job], runner: Runner, progress: Progress) -> Iterator[Finished]:
        stored = self.judge.stored
        cost = Cost(
            seconds=SECONDS_TO_LOAD + (_SECONDS_TO_DRAW if self.extras.folders else 0),
            in_this_process=bool(stored and stored.on_gpu),
        )
        readable = (file for job in jobs for file in job.file.files if os.path.exists(file))  # noqa: PTH110
        return runner.map(
            self._finish, jobs, cost, self.judge.stage, progress, next(readable, None)
        )

    def _finish(self, job: Job) -> Finished:
        # Of the content before it is read, so that a file that is still growing counts as changed.
        digest = job.file.digest()
        scan = load(job.request, self.judge.method, keep_uptake=bool(self.extras.folders))
        return self._judged(job, scan, digest)

    def _judged(self, job: Job, scan: Scan | Refusal, digest: str) -> Finished:
        result = self.judge.result(scan)
        if result.status == "refused":
            scan = Refusal(scan.name, result.reason, scan.header)
        entry = Entry(
            result,
            origin=scan.header.origin,
            stem=job.stem,
            digest=digest,
            patient=job.patient,
            site=job.request.site,
            day=date.fromisoformat(job.date).toordinal() if job.date else None,
            sides_known=scan.header.sides_known,
        )
        files = {}
        try:
            for name, content in scan_outputs(entry, scan, job.file, self.judge, self.extras):
                files[name] = content
            if self.extras.reports and isinstance(scan, Scan):
                entry = replace(entry, thumbnail=thumbnail(scan.uptake))
        except DeviceError:
            raise
        except Exception as error:
            reason = explain_failure(error)
            if isinstance(scan, Scan):
                return self._judged(job, Refusal(scan.name, reason, scan.header), digest)
            return Finished(entry, files, f"{scan.name}: its files are incomplete. {reason}")
        if self.extras.dicom and job.file.kind == "dicom" and dicom_files(job.stem)[0] not in files:
            warning = f"{scan.name} gets no DICOM objects, since its header cannot be read."
            return Finished(entry, files, warning)
        return Finished(entry, files)
