"""Grading or measuring into a folder, a scan at a time, so that an interruption loses none."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, replace
from itertools import count
from pathlib import Path

from spectgrade.cohort.findings import Finding
from spectgrade.errors import SpectgradeError
from spectgrade.model.results import ScanResult, grade_count, write_grades
from spectgrade.readers.scan_files import ScanFile
from spectgrade.reports.entry import Entry, patient_page
from spectgrade.reports.follow_up import write_patient_pages
from spectgrade.reports.worklist import write_worklist
from spectgrade.running.runner import Runner
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import distinct_stems, fingerprint, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress
from spectgrade.workflows import format_1_batch
from spectgrade.workflows.judge import Judge
from spectgrade.workflows.ledger import Ledger, Line, ledger_name
from spectgrade.workflows.scan_outputs import Extras
from spectgrade.workflows.scan_work import Finished, Job, ScanWork

log = logging.getLogger(__name__)


def owned_entries(judge: Judge, extras: Extras) -> list[str]:
    worklist = ["index.html"] if extras.reports else []
    return [
        f"{judge.table}.csv",
        "skipped.csv",
        ledger_name(judge.table),
        *worklist,
        *extras.folders,
    ]


class BatchFolder:
    def __init__(self, output: OutputFolder, judge: Judge, extras: Extras) -> None:
        self._output, self._folder, self._judge, self._extras = output, output.path, judge, extras

    def run(
        self,
        jobs: Sequence[Job],
        skipped: Sequence[Finding],
        call: object,
        runner: Runner,
        progress: Progress,
    ) -> list[ScanResult]:
        """The results of `jobs`. When appending, the folder keeps its other scans."""
        earlier = self.earlier_lines() if self._output.appending else {}
        jobs = _named_apart(jobs, earlier)
        kept_stems = {name: line.entry.stem for name, line in earlier.items()}
        stems = distinct_stems([job.file.name for job in jobs], kept_stems)
        jobs = [replace(job, stem=stems[job.file.name]) for job in jobs]
        self._output.begin(call, self._files(jobs, bool(skipped)))
        ledger = Ledger(self._folder / ledger_name(self._judge.table))
        for name in [name for name in earlier if name not in ledger.lines]:
            ledger.add(earlier[name])
        self._take_over_format_1_journal(ledger, jobs)
        waiting = [job for job in jobs if not self._is_current(job, ledger)]
        # Stamped before they are read, so that a file that is still growing counts as changed.
        stamps = [job.stamp for job in waiting]
        finished = ScanWork(self._judge, self._extras).on_all(waiting, runner, progress)
        for one, job, stamp in zip(finished, waiting, stamps, strict=True):
            self._write_files(one)
            options, grader = self._options(job), self._judge.fingerprint
            ledger.add(Line(one.entry, job.place, stamp, options, grader))
        current = {job.file.name: ledger.lines[job.file.name].entry for job in jobs}
        others = [line.entry for name, line in ledger.lines.items() if name not in current]
        self._write_overviews([*others, *current.values()], list(current.values()), skipped)
        self._output.finish()
        return [replace(current[job.file.name].result, identity=job.file.identity) for job in jobs]

    def earlier_lines(self) -> dict[str, Line]:
        judge = self._judge
        lines = Ledger(self._folder / ledger_name(judge.table)).lines
        if not lines and judge.manifest:
            entries = format_1_batch.finished_entries(self._folder, judge.manifest.scale)
            lines = {entry.result.scan: Line(entry) for entry in entries}
        model = judge.manifest.fingerprint if judge.manifest else ""
        for line in lines.values():
            if line.entry.result.model != model or line.grader not in ("", judge.fingerprint):
                raise SpectgradeError(
                    f"{self._folder} holds the results of another model ({line.entry.result.model}"
                    ") or decision rule. Append with that one, or choose another --out."
                )
        return lines

    def _take_over_format_1_journal(self, ledger: Ledger, jobs: Sequence[Job]) -> None:
        """The call is known to be the same, so its finished rows are current."""
        finished = {
            entry.result.scan: entry for entry in format_1_batch.unfinished_entries(self._folder)
        }
        for job in jobs:
            if (entry := finished.get(job.file.name)) and not self._output.appending:
                entry = replace(entry, stem=job.stem, digest=job.file.digest())
                ledger.add(Line(entry, job.place, job.stamp, self._options(job)))
        if finished:
            (self._folder / format_1_batch.JOURNAL_NAME).unlink()

    def _files(self, jobs: Sequence[Job], any_skipped: bool) -> list[str]:
        files = [f"{self._judge.table}.csv", ledger_name(self._judge.table)]
        if any_skipped:
            files.append("skipped.csv")
        if self._extras.reports:
            files += ["index.html", *{patient_page(job.patient) for job in jobs if job.patient}]
        return files + [name for job in jobs for name in self._extras.files(job.stem)]

    def _options(self, job: Job) -> str:
        request = job.request
        said = [request.convention, request.age, astuple(request.guidance), request.site]
        return fingerprint([said, job.patient, job.date, astuple(self._extras)])

    def _is_current(self, job: Job, ledger: Ledger) -> bool:
        line = ledger.lines.get(job.file.name)
        if line is None or line.options != self._options(job) or not line.entry.digest:
            return False
        if (line.place, line.stamp) != (job.place, job.stamp):
            if line.entry.digest != job.file.digest():
                return False
            ledger.add(replace(line, place=job.place, stamp=job.stamp))  # Only moved or touched.
        return True

    def _write_files(self, scan: Finished) -> None:
        if self._output.appending:  # Or a scan that is now refused would keep its old volume.
            for name in self._extras.files(scan.entry.stem):
                (self._folder / name).unlink(missing_ok=True)
        for name, content in scan.files.items():
            write_bytes(self._folder / name, content)
        if scan.warning:
            log.warning("%s", scan.warning)

    def _write_overviews(
        self, entries: list[Entry], current: list[Entry], skipped: Sequence[Finding]
    ) -> None:
        results = [entry.result for entry in entries]
        write_grades(self._folder / f"{self._judge.table}.csv", results, grade_count(results))
        if skipped:
            write_csv(self._folder / "skipped.csv", ("scan", "reason"), map(asdict, skipped))
        if self._extras.reports:
            manifest, pages = self._judge.manifest, {entry.patient_page for entry in current} - {""}
            write_worklist(self._folder / "index.html", entries, manifest)
            write_patient_pages(
                self._folder,
                [one for one in entries if one.patient_page in pages],
                manifest,
                show_dates=self._extras.show_names,
            )


def _named_apart(jobs: Sequence[Job], earlier: dict[str, Line]) -> list[Job]:
    """A scan keeps the name that it has in the folder, and takes none from another scan."""
    if not earlier:
        return list(jobs)
    names_at = {line.place: name for name, line in earlier.items()}
    taken = {names_at[job.place] for job in jobs if job.place in names_at}
    named = []
    for job in jobs:
        name = names_at.get(job.place)
        if name is None:
            name = next(
                candidate
                for candidate in _longer_names(job.file)
                if candidate not in taken and _may_replace(job, earlier.get(candidate))
            )
            taken.add(name)
        named.append(job.renamed(name))
    return named


def _longer_names(file: ScanFile) -> Iterator[str]:
    yield (name := file.name)
    for folder in reversed(file.path.resolve().parts[1 : -len(Path(name).parts)]):
        yield (name := f"{folder}/{name}")
    yield from (f"{name} ({number})" for number in count(2))


def _may_replace(job: Job, line: Line | None) -> bool:
    return line is None or not line.place or line.entry.digest == job.file.digest()
