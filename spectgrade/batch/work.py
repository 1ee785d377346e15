"""All the work on one scan of a batch. It writes nothing, so that any worker can do it."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from spectgrade.batch.jobs import Job
from spectgrade.config import Preprocessing
from spectgrade.errors import DeviceError
from spectgrade.measurement.pipeline import SECONDS_TO_LOAD, load
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.manifest import Manifest
from spectgrade.model.model import Model
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.nifti import gzipped
from spectgrade.reports.brain_images import thumbnail
from spectgrade.reports.scan.report import ScanReport
from spectgrade.reports.scan.web_page import scan_page
from spectgrade.results.result import Entry, measured_result
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint
from spectgrade.tasks import Progress

DICOM_KINDS = ("picture", "numbers", "pdf")
_SECONDS_TO_DRAW = 0.2
# Matplotlib's settings belong to the process, so its threads take turns.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class OutputOptions:
    """What is written beside the table of results."""

    reports: bool = False
    save_aligned: bool = False
    saliency: str = "occlusion"
    show_names: bool = False
    pdf: bool = False
    dicom: bool = False

    @property
    def folders(self) -> list[str]:
        wanted = {
            "reports": self.reports,
            "patients": self.reports,
            "aligned": self.save_aligned,
            "pdf": self.pdf,
            "dicom": self.dicom,
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def joined_with(self, folders: Sequence[str]) -> "OutputOptions":
        """Add the outputs that a folder has had, or a changed scan would leave a stale page."""
        return replace(
            self,
            reports=self.reports or "reports" in folders,
            save_aligned=self.save_aligned or "aligned" in folders,
            pdf=self.pdf or "pdf" in folders,
            dicom=self.dicom or "dicom" in folders,
        )

    def files(self, stem: str) -> list[str]:
        names = [f"reports/{stem}.html", f"aligned/{stem}.nii.gz", f"pdf/{stem}.pdf"]
        return [
            name for name in names + dicom_files(stem) if name.partition("/")[0] in self.folders
        ]


def dicom_files(stem: str) -> list[str]:
    return [f"dicom/{stem}.{kind}.dcm" for kind in DICOM_KINDS]


@dataclass(frozen=True)
class Finished:
    entry: Entry
    files: dict[str, bytes] = field(default_factory=dict)
    """Their contents, by their names in the results folder."""
    warning: str = ""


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

    def on_one(self, job: Job) -> Finished:
        # Taken before the scan is read, so that a file that is still growing counts as changed.
        digest = job.file.digest()
        scan = load(job.request, self.method, keep_uptake=bool(self.outputs.folders))
        return self._finish(job, scan, digest)

    def _finish(self, job: Job, scan: Scan | Refusal, digest: str) -> Finished:
        result = self.model.grade(scan) if self.model else measured_result(scan)
        if result.status == "refused":  # Perhaps by the model, and then it gets no pictures.
            scan = Refusal(scan.name, (), scan.header)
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
            for name, content in self._files(entry, scan, job.file):
                files[name] = content
            if self.outputs.reports and isinstance(scan, Scan):
                entry = replace(entry, thumbnail=thumbnail(scan.uptake))
        except DeviceError:
            raise
        except Exception as error:
            refusal = Refusal.of(scan.name, error, scan.header)
            if isinstance(scan, Scan):
                return self._finish(job, refusal, digest)
            return Finished(
                entry, files, f"{scan.name}: its files are incomplete. {refusal.reason}"
            )
        if (
            self.outputs.dicom
            and job.file.kind == "dicom"
            and dicom_files(job.stem)[0] not in files
        ):
            warning = f"{scan.name} gets no DICOM objects, since its header cannot be read."
            return Finished(entry, files, warning)
        return Finished(entry, files)

    def _files(
        self, entry: Entry, scan: Scan | Refusal, file: ScanFile
    ) -> Iterator[tuple[str, bytes]]:
        """Make the scan's volume, page, PDF and DICOM objects, as far as they are wanted."""
        outputs = self.outputs
        if outputs.save_aligned and isinstance(scan, Scan):
            yield f"aligned/{entry.stem}.nii.gz", gzipped(scan.image)
        report = ScanReport(entry.result, scan, self.manifest, outputs.show_names)
        if outputs.reports:
            saliency = None
            if self.model and isinstance(scan, Scan):
                saliency = outputs.saliency, self.model.saliency_map(scan, outputs.saliency)
            yield entry.page, scan_page(report, entry, saliency)
        as_dicom = outputs.dicom and file.kind == "dicom"
        if not (outputs.pdf or as_dicom):
            return
        from spectgrade.reports.scan.printed_page import (
            PrintedPage,  # Matplotlib is slow to import.
        )

        with _DRAWING:
            page = PrintedPage(report)
            files = {f"pdf/{entry.stem}.pdf": page.pdf} if outputs.pdf else {}
            if as_dicom:
                from spectgrade.pacs.objects import result_objects  # So is highdicom.

                objects = result_objects(report, page, file, self.grader)
                files |= zip(dicom_files(entry.stem), objects, strict=False)
        yield from files.items()
