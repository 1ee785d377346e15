"""Grading or measuring into a folder, a scan at a time, so that an interruption loses none."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from spectgrade import SpectgradeError
from spectgrade.cohort.findings import Finding
from spectgrade.measurement.pipeline import explain_failure, load_all
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.model.results import ScanResult, grade_count, result_from_json, write_grades
from spectgrade.readers.nifti_output import write_nifti
from spectgrade.reports.brain_images import thumbnail
from spectgrade.reports.scan_page import write_scan_page
from spectgrade.reports.worklist import Entry, write_worklist
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import distinct_stems
from spectgrade.storage.journal import Journal
from spectgrade.tasks import Progress
from spectgrade.workflows.judge import Judge


@dataclass(frozen=True)
class Extras:
    """What is written beside the table of results."""

    reports: bool
    save_aligned: bool
    saliency: str
    show_names: bool

    @property
    def draws(self) -> bool:
        return self.reports or self.save_aligned

    def entries(self, judge: Judge) -> list[str]:
        entries = [f"{judge.table}.csv", "skipped.csv", f"{judge.table}.unfinished.jsonl"]
        if self.reports:
            entries += ["index.html", "reports"]
        if self.save_aligned:
            entries.append("aligned")
        return entries


class BatchFolder:
    def __init__(
        self,
        folder: Path,
        judge: Judge,
        requests: Sequence[Request],
        skipped: Sequence[Finding],
        extras: Extras,
    ) -> None:
        self.journal = Journal(folder / f"{judge.table}.unfinished.jsonl")
        self._folder, self._requests, self._skipped = folder, requests, skipped
        self._judge, self._extras, self._table = judge, extras, f"{judge.table}.csv"
        self._stems = distinct_stems([request.source.name for request in requests])

    def files(self) -> list[str]:
        files = [self._table, self.journal.path.name]
        if self._skipped:
            files.append("skipped.csv")
        if self._extras.reports:
            files += ["index.html", *map(self._page_file, self._stems)]
        if self._extras.save_aligned:
            files += map(self._aligned_file, self._stems)
        return files

    def run(self, progress: Progress) -> list[ScanResult]:
        judge, extras = self._judge, self._extras
        kept = (
            Entry(result_from_json(line.pop("result")), **line) for line in self.journal.entries()
        )
        done = {entry.result.scan: entry for entry in kept}
        waiting = [request for request in self._requests if request.source.name not in done]
        for scan in load_all(
            waiting, judge.method, judge.stage, progress, keep_uptake=extras.draws
        ):
            done[scan.name] = self._grade(scan)
            self.journal.add(asdict(done[scan.name]))
        entries = [done[name] for name in self._stems]
        results = [entry.result for entry in entries]
        write_grades(self._folder / self._table, results, grade_count(results))
        if self._skipped:
            write_csv(self._folder / "skipped.csv", ("scan", "reason"), map(asdict, self._skipped))
        if extras.reports:
            write_worklist(self._folder / "index.html", entries, self._stems, judge.manifest)
        return results

    def _grade(self, scan: Scan | Refusal) -> Entry:
        result = self._judge.result(scan)
        if isinstance(scan, Scan) and result.status != "refused":
            try:
                return self._write_extras(scan, result)
            except SpectgradeError:  # Such as a full disk, which is no fault of this scan.
                raise
            except Exception as error:
                result = self._judge.result(
                    Refusal(scan.name, explain_failure(error), scan.identity)
                )
        if self._extras.reports:
            write_scan_page(self._folder / self._page_file(scan.name), result, self._judge.manifest)
        return Entry(result)

    def _write_extras(self, scan: Scan, result: ScanResult) -> Entry:
        extras = self._extras
        if extras.save_aligned:
            write_nifti(self._folder / self._aligned_file(scan.name), scan.image)
        if not extras.reports:
            return Entry(result)
        stored = self._judge.stored
        write_scan_page(
            self._folder / self._page_file(scan.name),
            result,
            self._judge.manifest,
            scan,
            (extras.saliency, stored.saliency(scan, extras.saliency)) if stored else None,
            show_name=extras.show_names,
        )
        return Entry(result, thumbnail(scan.uptake), scan.header.origin)

    def _page_file(self, name: str) -> str:
        return f"reports/{self._stems[name]}.html"

    def _aligned_file(self, name: str) -> str:
        return f"aligned/{self._stems[name]}.nii.gz"
