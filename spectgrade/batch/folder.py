"""Grading or measuring into a folder, a scan at a time, so that an interruption loses none."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, replace
from itertools import count
from pathlib import Path
from typing import Any

from spectgrade.alignment.pose import AlignmentOptions
from spectgrade.batch.jobs import Job, ScanBatch
from spectgrade.batch.ledger import Ledger, LedgerLine, ledger_name, read_lines
from spectgrade.batch.work import Finished, ScanWork
from spectgrade.cohort.findings import Finding
from spectgrade.errors import SpectgradeError
from spectgrade.model.folder import read_stored_manifest
from spectgrade.output_folder import OutputFolder
from spectgrade.readers.discovery import ScanFile
from spectgrade.reports.scan.worklist import write_patient_pages, write_worklist
from spectgrade.results.result import Entry, ScanResult, grade_count, patient_page, write_grades
from spectgrade.running.runner import Runner
from spectgrade.storage.files import StrPath, distinct_stems, fingerprint, write_bytes
from spectgrade.storage.run_record import read_record
from spectgrade.tables.writing import write_csv
from spectgrade.tasks import Progress, silent

log = logging.getLogger(__name__)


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
        return [one.entry.result for one in work.on_all(batch.jobs, runner, progress)]
    if work.outputs.dicom and not any(job.file.kind == "dicom" for job in batch.jobs):
        log.warning("No DICOM objects are written, since none of the scans is DICOM.")
    if append and (record := read_record(Path(out), work.command)):
        work = replace(work, outputs=work.outputs.joined_with(record.owned))
    folder = ResultsFolder(out, work, overwrite=overwrite, append=append, inputs=batch.inputs)
    with folder.output:
        return folder.add(batch, runner, progress)


class ResultsFolder:
    def __init__(
        self,
        out: StrPath,
        work: ScanWork,
        *,
        overwrite: bool = False,
        append: bool = False,
        inputs: Sequence[StrPath | None] = (),
    ) -> None:
        self._path, self._work, self._outputs = Path(out), work, work.outputs
        self._table, self._ledger = f"{work.table}.csv", ledger_name(work.table)
        self._scale = work.model.scale if work.model else ()
        worklist = ["index.html"] if work.outputs.reports else []
        self.owned = [self._table, "skipped.csv", self._ledger, *worklist, *work.outputs.folders]
        inputs = [work.model.folder if work.model else None, *inputs]
        self.output = OutputFolder(
            out, work.command, self.owned, overwrite=overwrite, append=append, inputs=inputs
        )

    def add(self, batch: ScanBatch, runner: Runner, progress: Progress) -> list[ScanResult]:
        """Give the batch's results, and work only on the scans that lack a current one."""
        jobs = _named_apart(batch.jobs, self.earlier_lines() if self.output.appending else {})
        self.output.begin(self._call(batch.jobs), self._files(jobs, bool(batch.skipped)))
        ledger = Ledger(self._path / self._ledger, self._scale)
        waiting = [job for job in jobs if not self._is_current(job, ledger)]
        # Stamped before they are read, so that a file that is still growing counts as changed.
        stamps = [job.stamp for job in waiting]
        finished = self._work.on_all(waiting, runner, progress)
        for one, job, stamp in zip(finished, waiting, stamps, strict=True):
            self._write_files(one)
            ledger.add(
                LedgerLine(one.entry, job.place, stamp, self._options(job), self._work.grader)
            )
        current = {job.file.name: ledger.lines[job.file.name].entry for job in jobs}
        others = [line.entry for name, line in ledger.lines.items() if name not in current]
        self._write_overviews([*others, *current.values()], list(current.values()), batch.skipped)
        self.output.finish()
        return [replace(current[job.file.name].result, identity=job.file.identity) for job in jobs]

    def earlier_lines(self) -> dict[str, LedgerLine]:
        """Read what the folder holds, and refuse to add to the results of another grader."""
        lines = read_lines(self._path / self._ledger, self._scale)
        model = self._work.model.fingerprint if self._work.model else ""
        for line in lines.values():
            if line.entry.result.model != model or line.grader not in ("", self._work.grader):
                raise SpectgradeError(
                    f"{self._path} holds the results of another model ({line.entry.result.model}"
                    ") or decision rule. Append with that one, or choose another --out."
                )
        return lines

    def _call(self, jobs: Sequence[Job]) -> list[Any]:
        """Describe the call. An unfinished run resumes only under the same description."""
        model, outputs, described = self._work.model, self._outputs, None
        if model and model.folder:
            described = read_stored_manifest(model.folder)
            grading = model.manifest.config.grading
            unused = set() if grading.rule == "sensitivity" else {"sensitivity"}
            described["config"]["grading"] = grading.model_dump(mode="json", exclude=unused)
        stamps = [job.file.stamp() for job in jobs]
        ages = {job.file.name: job.request.age for job in jobs if job.request.age}
        call: list[Any] = [[described, stamps], ages, jobs[0].request.convention]
        call += [outputs.reports, outputs.save_aligned, outputs.saliency, outputs.show_names]
        # An option counts only where it is used, so a run from before it existed resumes too.
        if outputs.pdf or outputs.dicom:
            call.append(outputs.folders)
        for job in jobs:
            if job.request.alignment != AlignmentOptions() or (model and model.manifest.profiles):
                call.append([job.file.name, astuple(job.request.alignment), job.request.site])
        return call

    def _files(self, jobs: Sequence[Job], any_skipped: bool) -> list[str]:
        files = [self._table, self._ledger]
        if any_skipped:
            files.append("skipped.csv")
        if self._outputs.reports:
            files += ["index.html", *{patient_page(job.patient) for job in jobs if job.patient}]
        return files + [name for job in jobs for name in self._outputs.files(job.stem)]

    def _options(self, job: Job) -> str:
        request = job.request
        said = [request.convention, request.age, astuple(request.alignment), request.site]
        return fingerprint([said, job.patient, job.date, astuple(self._outputs)])

    def _is_current(self, job: Job, ledger: Ledger) -> bool:
        """Whether the ledger's result still holds. If so, note where the scan lies now."""
        if (line := ledger.lines.get(job.file.name)) is None:
            return False
        if not (line.options or self.output.appending):  # A resumed call is known to be the same.
            entry = replace(line.entry, stem=job.stem, digest=job.file.digest())
            line = replace(line, entry=entry, options=self._options(job))
        if line.options != self._options(job) or not line.entry.digest:
            return False
        if (line.place, line.stamp) != (job.place, job.stamp):
            if line.entry.digest != job.file.digest():
                return False
            ledger.add(replace(line, place=job.place, stamp=job.stamp))
        return True

    def _write_files(self, scan: Finished) -> None:
        if self.output.appending:  # Or a scan that is now refused would keep its old volume.
            for name in self._outputs.files(scan.entry.stem):
                (self._path / name).unlink(missing_ok=True)
        for name, content in scan.files.items():
            write_bytes(self._path / name, content)
        if scan.warning:
            log.warning("%s", scan.warning)

    def _write_overviews(
        self, entries: list[Entry], current: list[Entry], skipped: Sequence[Finding]
    ) -> None:
        results = [entry.result for entry in entries]
        write_grades(self._path / self._table, results, grade_count(results))
        if skipped:
            write_csv(self._path / "skipped.csv", ("scan", "reason"), map(asdict, skipped))
        if self._outputs.reports:
            manifest, pages = self._work.manifest, {entry.patient_page for entry in current} - {""}
            write_worklist(self._path / "index.html", entries, manifest)
            changed = [entry for entry in entries if entry.patient_page in pages]
            write_patient_pages(self._path, changed, manifest, show_dates=self._outputs.show_names)


def _named_apart(jobs: Sequence[Job], earlier: dict[str, LedgerLine]) -> list[Job]:
    """Name each scan and its files. It keeps its names in the folder, and takes no other's."""
    names_at = {line.place: name for name, line in earlier.items()}
    taken = {names_at[job.place] for job in jobs if job.place in names_at} if earlier else set()
    names = []
    for job in jobs:
        name = names_at.get(job.place) if earlier else job.file.name
        if name is None:
            name = next(
                candidate
                for candidate in _longer_names(job.file)
                if candidate not in taken and _may_replace(job, earlier.get(candidate))
            )
            taken.add(name)
        names.append(name)
    stems = distinct_stems(names, {name: line.entry.stem for name, line in earlier.items()})
    return [
        replace(job.renamed(name), stem=stems[name]) for job, name in zip(jobs, names, strict=True)
    ]


def _longer_names(file: ScanFile) -> Iterator[str]:
    yield (name := file.name)
    for folder in reversed(file.path.resolve().parts[1 : -len(Path(name).parts)]):
        yield (name := f"{folder}/{name}")
    yield from (f"{name} ({number})" for number in count(2))


def _may_replace(job: Job, line: LedgerLine | None) -> bool:
    return line is None or not line.place or line.entry.digest == job.file.digest()
