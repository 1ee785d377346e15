"""Loading a data set, with every scan accounted for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spectgrade.cohort.checks import rare_grades, reversed_scale, telltale_sites, with_copies_noted
from spectgrade.cohort.cohort import Cohort, Survey
from spectgrade.cohort.details import with_bids_ages
from spectgrade.cohort.findings import Finding, log_findings, stop_on_errors
from spectgrade.cohort.joining import SYNTHETIC, join_labels
from spectgrade.cohort.labels import find_table, labels_from_folders, read_labels
from spectgrade.cohort.patients import unidentified_patients
from spectgrade.cohort.steering import Steering
from spectgrade.config import Preprocessing
from spectgrade.measurement.loading import load_all
from spectgrade.measurement.scan import Refusal, Request
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.laterality import Convention, parse_convention
from spectgrade.running.runner import Runner
from spectgrade.scale import Scale
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress


@dataclass(frozen=True)
class LabelledFolder:
    """Where a data set is, and how to read it."""

    folder: Path
    table: Path | None
    scale: Scale
    convention: Convention | None
    steering: Steering
    runner: Runner

    @classmethod
    def open(
        cls,
        data: StrPath,
        labels: StrPath | None,
        scale: str | Sequence[str] | None,
        convention: str | None,
        steering: Steering | None = None,
        runner: Runner | None = None,
    ) -> "LabelledFolder":
        table = Path(labels) if labels else find_table(Path(data))
        return cls(
            Path(data),
            table,
            Scale.parse(scale),
            parse_convention(convention),
            steering or Steering(),
            runner or Runner(),
        )

    @property
    def paths(self) -> list[Path]:
        return [self.folder, *filter(None, [self.table, self.steering.table])]

    def load_usable(
        self,
        method: Preprocessing,
        patients_per_grade: int,
        progress: Progress,
        survey: Survey | None = None,
    ) -> Cohort:
        """Stops at the first sign of an unusable data set: before reading any scan, if it can."""

        def require_usable(survey: Survey) -> None:
            stop_on_errors(survey.findings)
            if too_rare := rare_grades(survey, patients_per_grade):
                log_findings(survey.findings)
                stop_on_errors(too_rare)

        survey = survey or self.survey()
        require_usable(survey)
        cohort = self.load(survey, method, progress)
        require_usable(cohort)
        log_findings(cohort.findings)
        return cohort

    def survey(self) -> Survey:
        found = find_scans([self.folder])
        files = {file.name: file for file in found.scans}
        if self.table:
            labels = read_labels(self.table, self.scale)
        else:
            labels = labels_from_folders(self.folder, list(files), self.scale)
        identities = {name: file.identity for name, file in files.items()}
        joined, findings = join_labels(list(files), labels, self.scale, identities)
        joined = with_bids_ages(joined, self.folder)
        findings += unidentified_patients(list(joined.values()))
        findings += [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        return Survey(self.scale, [files[name] for name in joined], list(joined.values()), findings)

    def load(self, survey: Survey, method: Preprocessing, progress: Progress) -> Cohort:
        guidance = self.steering.guidance([file.name for file in survey.files])
        requests = [
            Request(file, self.convention, label.age, guidance[file.name], label.site)
            for file, label in zip(survey.files, survey.labels, strict=True)
        ]
        files, labels, scans, findings = [], [], [], list(survey.findings)
        loaded = load_all(requests, method, self.runner, progress)
        for file, label, scan in zip(survey.files, survey.labels, loaded, strict=True):
            if isinstance(scan, Refusal):
                findings.append(Finding(file.name, "refused", scan.reason))
                continue
            if scan.header.origin == "synthetic":
                findings.append(Finding(file.name, "skipped", SYNTHETIC))
                continue
            files.append(file)
            labels.append(
                replace(label, origin="simulated") if scan.header.origin == "simulated" else label
            )
            scans.append(scan)
            findings += [Finding(file.name, "warning", caution) for caution in scan.cautions]
        cohort = with_copies_noted(Cohort(self.scale, files, labels, findings, scans))
        return replace(
            cohort, findings=cohort.findings + telltale_sites(cohort) + reversed_scale(cohort)
        )
