"""Loading a data set, with every scan accounted for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spectgrade.cohort.checks import rare_grades, telltale_sites, with_copies_noted
from spectgrade.cohort.dataset import Cohort, Survey
from spectgrade.cohort.findings import Finding, log_findings, stop_on_errors
from spectgrade.cohort.joining import SYNTHETIC, join_labels
from spectgrade.cohort.labels import find_table, labels_from_folders, read_labels
from spectgrade.config import Preprocessing
from spectgrade.imaging.discovery import find_scans
from spectgrade.imaging.laterality import Convention, parse_convention
from spectgrade.imaging.preprocessing import prepare_file
from spectgrade.scale import Scale
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, map_in_processes


@dataclass(frozen=True)
class DataSet:
    """Where a data set is, and how to read it."""

    folder: Path
    table: Path | None
    scale: Scale
    convention: Convention | None

    @classmethod
    def at(
        cls,
        data: StrPath,
        labels: StrPath | None,
        scale: str | Sequence[str] | None,
        convention: str | None,
    ) -> "DataSet":
        table = Path(labels) if labels else find_table(Path(data))
        return cls(Path(data), table, Scale.parse(scale), parse_convention(convention))

    @property
    def paths(self) -> list[Path]:
        return [self.folder, *filter(None, [self.table])]

    def usable(
        self, settings: Preprocessing, patients_per_grade: int, progress: Progress
    ) -> Cohort:
        """Stops at the first sign of an unusable data set: before reading any scan, if it can."""

        def require_usable(survey: Survey) -> None:
            stop_on_errors(survey.findings)
            if too_rare := rare_grades(survey, patients_per_grade):
                log_findings(survey.findings)
                stop_on_errors(too_rare)

        survey = self.survey()
        require_usable(survey)
        cohort = self.load(survey, settings, progress)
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
        studies = {name: file.study for name, file in files.items()}
        joined, findings = join_labels(list(files), labels, self.scale, studies)
        findings += [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        return Survey(self.scale, [files[name] for name in joined], list(joined.values()), findings)

    def load(self, survey: Survey, settings: Preprocessing, progress: Progress) -> Cohort:
        read = partial(prepare_file, settings=settings, convention=self.convention)
        jobs = [(file, label.age) for file, label in zip(survey.files, survey.labels, strict=True)]
        files, labels, scans, findings = [], [], [], list(survey.findings)
        loaded = map_in_processes(read, jobs, "Reading scans", progress)
        for file, label, scan in zip(survey.files, survey.labels, loaded, strict=True):
            if isinstance(scan, str):
                findings.append(Finding(file.name, "refused", scan))
                continue
            if scan.origin == "synthetic":
                findings.append(Finding(file.name, "skipped", SYNTHETIC))
                continue
            files.append(file)
            labels.append(
                replace(label, origin="simulated") if scan.origin == "simulated" else label
            )
            scans.append(scan)
            findings += [Finding(file.name, "warning", caution) for caution in scan.cautions]
        cohort = with_copies_noted(Cohort(self.scale, files, labels, findings, scans))
        return replace(cohort, findings=cohort.findings + telltale_sites(cohort))
