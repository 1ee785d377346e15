"""All the work on one scan of a batch. It writes nothing, so that any worker can do it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import date, datetime
from functools import cached_property

from spectgrade.batch.examination import Examination, Seen
from spectgrade.batch.jobs import Job
from spectgrade.batch.scan_files import Finished, OutputOptions, with_files
from spectgrade.config import Preprocessing
from spectgrade.flags import Code
from spectgrade.measurement.pipeline import SECONDS_TO_LOAD, load
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.manifest import Manifest
from spectgrade.model.model import Model
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.raw_scan import Technique
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import Entry, measured_result
from spectgrade.results.version import Version, next_version
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint
from spectgrade.tasks import Progress

_SECONDS_TO_DRAW = 0.2


@dataclass(frozen=True)
class ScanWork:
    """Measures each scan by `method`, grades it if there is a `model`, and makes its files."""

    model: Model | None
    method: Preprocessing
    outputs: OutputOptions

    @classmethod
    def grading(cls, model: Model, outputs: OutputOptions) -> "ScanWork":
        return cls(model, model.manifest.config.preprocessing, outputs)

    @property
    def command(self) -> str:
        return "grade" if self.model else "measure"

    @property
    def table(self) -> str:
        return "grades" if self.model else "measures"

    @property
    def manifest(self) -> Manifest | None:
        return self.model.manifest if self.model else None

    @property
    def scale(self) -> tuple[str, ...]:
        return tuple(self.model.scale) if self.model else ()

    @property
    def names_of_grader(self) -> list[str]:
        """The model's fingerprint and the `grader`, which a results folder keeps to."""
        return [self.model.fingerprint if self.model else "", self.grader]

    @cached_property
    def grader(self) -> str:
        """A name for what gives the results: the model with its decision rule, or the method."""
        if not self.manifest:
            return self.method.regions
        rule = self.manifest.config.grading.model_dump(mode="json")
        return fingerprint([self.manifest.fingerprint, rule])

    def on_all(self, jobs: Sequence[Job], runner: Runner, progress: Progress) -> Iterator[Finished]:
        cost = Cost(
            seconds=SECONDS_TO_LOAD + (_SECONDS_TO_DRAW if self.outputs.folders else 0),
            in_this_process=bool(self.model and self.model.on_gpu),
        )
        readable = (file for job in jobs for file in job.file.files if os.path.exists(file))  # noqa: PTH110
        stage = "Grading" if self.model else "Measuring"
        return runner.map(self.on_one, jobs, cost, stage, progress, next(readable, None))

    def options(self, job: Job) -> str:
        """Fingerprint all that shapes a scan's result and files, other than the scan."""
        request = job.request
        said = [request.convention, request.age, astuple(request.alignment), request.site]
        if request.sex or request.technique != Technique():  # Else as release 0.2.0 had it.
            said += [request.sex, astuple(request.technique)]
        said += [request.moved_by] if request.moved_by else []
        return fingerprint([said, job.patient, job.date, self.outputs.described])

    def on_one(self, job: Job) -> Finished:
        digest = job.file.digest()
        scan = load(job.request, self.method, keep_uptake=bool(self.outputs.folders))
        if isinstance(scan, Scan) and _is_of_another_header(scan, job.file):
            scan = Refusal(scan.name, (Code.FILE_CHANGED(),))
        result = self.model.grade(scan) if self.model else measured_result(scan)
        if result.status == "refused":  # Perhaps by the model, and then it gets no pictures.
            scan = Refusal(scan.name, (), scan.header)
        keys = job.file.keys
        entry = Entry(
            result,
            origin=scan.header.origin,
            stem=job.stem,
            digest=digest,
            patient=job.patient,
            site=job.stated.site,
            day=date.fromisoformat(job.date).toordinal() if job.date else None,
            sides_known=scan.header.sides_known,
        )
        content = (digest, scan.header.pixels)
        seen = Seen(job.place, job.stamp, *content, self.options(job), keys, len(job.file.files))
        version = self._version(job, scan, entry)
        examination = Examination(
            job.file.name,
            job.stem,
            entry,
            version,
            seen,
            job.stated,
            job.alignment.nudge,
            job.moved_by,
        )
        if not self.outputs.folders:
            return Finished(examination)
        made = datetime.fromisoformat(version.made).date()
        show_names = self.outputs.show_names
        report = ScanReport(
            result,
            scan,
            self.manifest,
            show_names,
            version.statement,
            made,
            self.outputs.colour_map,
            version.conclusion,
        )
        return with_files(examination, report, job.file, self.outputs, self.model)

    def _version(self, job: Job, scan: Scan | Refusal, entry: Entry) -> Version:
        keys, details = job.file.keys, None
        if job.file.kind == "dicom":
            from spectgrade.pacs.study_header import study_details  # pydicom is slow to import.

            details = study_details(job.file.files[0])
        basis = {
            "image": scan.header.image or keys.series or entry.digest,
            "details": details,
            "alignment": astuple(job.alignment),
            "sides": job.stated.convention,
            "age": entry.result.age,
            "site": job.stated.site,
            "technique": [job.stated.sex, astuple(job.stated.technique)],
            "filing": [job.stated.patient, job.stated.date],
            "names": self.outputs.show_names,
        }
        earlier = (job.earlier.version, job.earlier.entry.result) if job.earlier else None
        source = [self.grader, keys.series, keys.volume]
        version = next_version(earlier, entry.result, basis, source, job.moved_by)
        return version.concluded(job.conclusion) if job.conclusion else version


def _is_of_another_header(scan: Scan, file: ScanFile) -> bool:
    """Whether a DICOM file was replaced after it was found, and so would be filed wrongly."""
    read, found = scan.identity, file.identity
    return bool(found.series_uid) and read.series_uid != found.series_uid
