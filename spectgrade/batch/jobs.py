"""The scans of a batch, each with all that the user and the tables have said about it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spectgrade.cohort.alignment_options import BatchAlignmentOptions
from spectgrade.cohort.details import find_details
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.matching import scan_dates
from spectgrade.cohort.patients import patient_of
from spectgrade.measurement.scan import Request
from spectgrade.readers.discovery import ScanFile, find_scans
from spectgrade.readers.laterality import parse_convention
from spectgrade.storage.files import StrPath, fingerprint


@dataclass(frozen=True)
class Job:
    request: Request
    file: ScanFile
    patient: str
    date: str
    stem: str = ""
    """What the names of its reports and other files start with."""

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
class ScanBatch:
    inputs: list[StrPath | None]
    """The paths that were given, which no output may replace."""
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
        sides = parse_convention(convention)
        alignment_options = BatchAlignmentOptions.read(alignment, nudges)
        found = find_scans(sources)
        skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        log_findings(skipped)
        details = find_details(found.scans, sources, Path(ages) if ages else None)
        options = alignment_options.for_scans([file.name for file in found.scans])

        def job(file: ScanFile) -> Job:
            name = file.name
            own_site = site or details.sites.get(name, "")
            return Job(
                Request(file, sides, details.ages.get(name), options[name], own_site),
                file,
                patient=patient_of(name, details.patients.get(name, ""), file.identity),
                date=details.dates.get(name)
                or min(scan_dates([name], {name: file.identity}), default=""),
            )

        return cls(
            [*sources, ages, nudges], [job(file.absolute()) for file in found.scans], skipped
        )
