"""Loading a data set, with every scan accounted for."""

from dataclasses import replace
from pathlib import Path

from spectgrade.cohort.checks import rare_grades
from spectgrade.cohort.dataset import Cohort, Survey
from spectgrade.cohort.findings import Finding, log_findings, stop_on_errors
from spectgrade.cohort.joining import SYNTHETIC, join_labels
from spectgrade.cohort.labels import find_table, labels_from_folders, read_labels
from spectgrade.config import Preprocessing
from spectgrade.errors import ScanError
from spectgrade.imaging.discovery import ScanFile, find_scans
from spectgrade.imaging.preprocessing import PreparedScan, prepare
from spectgrade.scale import Scale
from spectgrade.tasks import Progress, map_in_threads


def usable_cohort(
    data: Path,
    table: Path | None,
    scale: Scale,
    settings: Preprocessing,
    patients_per_grade: int,
    progress: Progress,
) -> Cohort:
    """Stops at the first sign of an unusable data set: before reading any scan, if it can."""

    def require_usable(survey: Survey) -> None:
        stop_on_errors(survey.findings)
        if too_rare := rare_grades(survey, patients_per_grade):
            log_findings(survey.findings)
            stop_on_errors(too_rare)

    survey = survey_data(data, table, scale)
    require_usable(survey)
    cohort = load_cohort(survey, settings, progress)
    require_usable(cohort)
    log_findings(cohort.findings)
    return cohort


def survey_data(data: Path, table: Path | None, scale: Scale) -> Survey:
    table = table or find_table(data)
    files = {file.name: file for file in find_scans([data])}
    labels = read_labels(table, scale) if table else labels_from_folders(data, list(files), scale)
    joined, findings = join_labels(list(files), labels, scale)
    return Survey(scale, [files[name] for name in joined], list(joined.values()), findings)


def load_cohort(survey: Survey, settings: Preprocessing, progress: Progress) -> Cohort:
    def load(file: ScanFile) -> PreparedScan | Finding:
        try:
            scan = prepare(file, settings)
        except ScanError as error:
            return Finding(file.name, "refused", str(error))
        return Finding(file.name, "skipped", SYNTHETIC) if scan.origin == "synthetic" else scan

    cohort = Cohort(survey.scale, [], [], list(survey.findings), [])
    loaded = map_in_threads(load, survey.files, "Reading scans", progress)
    for file, label, scan in zip(survey.files, survey.labels, loaded, strict=True):
        if isinstance(scan, Finding):
            cohort.findings.append(scan)
            continue
        cohort.files.append(file)
        cohort.labels.append(
            replace(label, origin="simulated") if scan.origin == "simulated" else label
        )
        cohort.scans.append(scan)
        cohort.findings.extend(Finding(file.name, "warning", note) for note in scan.cautions)
    return cohort
