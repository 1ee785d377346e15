"""The scans of a batch, each with all that the user and the tables have said about it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from spectgrade.alignment.pose import AlignmentOptions
from spectgrade.batch.examination import Examination, Stated
from spectgrade.cohort.alignment_options import BatchAlignmentOptions
from spectgrade.cohort.details import find_details
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.label import checked_age, checked_sex
from spectgrade.cohort.matching import scan_dates
from spectgrade.cohort.patients import patient_code, patient_in_path
from spectgrade.errors import SpectgradeError
from spectgrade.measurement.scan import Request
from spectgrade.readers.discovery import ScanFile, find_scans
from spectgrade.readers.laterality import parse_convention
from spectgrade.readers.raw_scan import Technique
from spectgrade.results.version import Conclusion
from spectgrade.storage.files import StrPath, fingerprint


@dataclass(frozen=True)
class Job:
    file: ScanFile
    """Its name is that of its row, once a results folder has given it one."""
    place: str
    stamp: str
    """Taken before it is read, so that a file that is still growing counts as changed."""
    stated: Stated
    is_listed: bool = False
    """Whether a table has a row for it, which then replaces what was stated before."""
    alignment: AlignmentOptions = field(default_factory=AlignmentOptions)
    issuer_mark: str = ""
    """Tells its patient from another who has the same ID from another issuer."""
    stem: str = ""
    earlier: Examination | None = None
    """What the results folder holds of it."""
    moved_by: str = ""
    conclusion: Conclusion | None = None
    """One that a reader gives now."""

    @property
    def request(self) -> Request:
        stated = self.stated
        return Request(
            self.file,
            stated.convention,
            stated.age,
            self.alignment,
            stated.site,
            stated.sex,
            stated.technique,
            self.moved_by if self.alignment.nudge else "",
        )

    @property
    def patient(self) -> str:
        return self.stated.patient or patient_code(self.file.identity) + self.issuer_mark

    @property
    def date(self) -> str:
        name = self.file.name
        return self.stated.date or min(scan_dates([name], {name: self.file.identity}), default="")


def place_of(file: ScanFile) -> str:
    return fingerprint([str(file.path.resolve()), file.series])


def stamp_of(file: ScanFile) -> str:
    """Fingerprint what tells of a change. A copy can keep a size and a time, but not an inode."""
    found = [path.stat() for path in file.files if os.path.exists(path)]  # noqa: PTH110
    return fingerprint([(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in found])


@dataclass(frozen=True)
class ScanBatch:
    inputs: list[StrPath | None] = field(default_factory=list)
    """The paths that were given, which no output may replace."""
    jobs: list[Job] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)
    alignment: BatchAlignmentOptions = field(default_factory=BatchAlignmentOptions)

    @classmethod
    def find(
        cls,
        scans: StrPath | Sequence[StrPath],
        *,
        ages: StrPath | None = None,
        age: float | None = None,
        sex: str | None = None,
        site: str | None = None,
        convention: str | None = None,
        alignment: str = "auto",
        nudges: StrPath | None = None,
        may_be_empty: bool = False,
    ) -> "ScanBatch":
        sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
        sides = parse_convention(convention)
        options = BatchAlignmentOptions.read(alignment, nudges)
        found = find_scans(sources, may_be_none=may_be_empty)
        skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        log_findings(skipped)
        age, sex = checked_age(age), checked_sex(sex)
        if (age or sex) and len(found.scans) > 1:
            raise SpectgradeError(
                f"--age and --sex are for a single scan; found {len(found.scans)}. Give a table "
                "with --metadata."
            )
        details = find_details(found.scans, sources, Path(ages) if ages else None)

        def job(file: ScanFile) -> Job:
            name = file.name
            technique = details.techniques.get(name, Technique())
            stated = Stated(
                age or details.ages.get(name),
                site or details.sites.get(name, ""),
                details.patients.get(name) or patient_in_path(name),
                details.dates.get(name, ""),
                sides,
                sex or details.sexes.get(name, ""),
                *(technique.activity_mbq, technique.delay_hours, technique.drugs),
            )
            listed, given = name in details.listed, AlignmentOptions(options.as_given)
            return Job(file, place_of(file), stamp_of(file), stated, listed, given)

        jobs = [job(file.absolute()) for file in found.scans]
        return cls([*sources, ages, nudges], jobs, skipped, options)


def nudged(job: Job, nudge: tuple[float, ...]) -> Job:
    return replace(job, alignment=replace(job.alignment, nudge=nudge))
