"""What `train` writes about a model: its out-of-fold evaluation and its card."""

from dataclasses import asdict

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.evaluation.predictions import Prediction
from spectgrade.evaluation.summary import Evaluation, Metrics
from spectgrade.measurement.pipeline import restore_uptake
from spectgrade.model.audit import copies_among
from spectgrade.model.folder import CARD_NAME
from spectgrade.model.manifest import Manifest
from spectgrade.ordinal.embeddings import BestViewPoint, ordinality, scorable
from spectgrade.ordinal.metrics import cost_matrix
from spectgrade.reports.commissioning import Commissioning, report_outliers
from spectgrade.reports.evaluation.diagnostics import draw_cohort_saliency, draw_training
from spectgrade.reports.evaluation.feature_space import draw_embeddings
from spectgrade.reports.evaluation.files import EVALUATION_FILES, worst_errors, write_evaluation
from spectgrade.reports.pages import write_page
from spectgrade.results.result import ScanResult, grade_columns, grade_row
from spectgrade.tables.writing import write_csv
from spectgrade.training.cross_validation import CrossValidation
from spectgrade.training.sites import site_names

_TABLES = ("grades.csv", "folds.csv", "findings.csv", "scans.csv", "suspect_labels.csv")
REPORT_FILES = (CARD_NAME, *(f"evaluation/{name}" for name in (*EVALUATION_FILES, *_TABLES)))


def report_training(run: CrossValidation, manifest: Manifest) -> Metrics:
    cohort, folder = run.cohort, run.folder / "evaluation"
    graders = run.out_of_fold_results(manifest)
    results = graders["model"]
    evaluation = Evaluation(
        {name: list(map(_prediction, own)) for name, own in graders.items()},
        cohort.labels,
        cohort.scale,
        refused=[finding for finding in cohort.findings if finding.status == "refused"],
        left_out=[finding for finding in cohort.findings if finding.status == "skipped"],
        costs=cost_matrix(run.config.grading.costs or None, len(cohort.scale)),
        seed=run.config.training.seed,
        out_of_fold=True,
    )
    scans = {scan.name: scan for scan in cohort.scans}
    crop_mm = run.config.preprocessing.crop_mm
    figures = {
        "training": draw_training(run.curves()),
        "saliency": draw_cohort_saliency(run.saliency_by_grade(), crop_mm, cohort.scale.names),
    }
    features, ranks = run.held_out_features()
    features, ranks = features[scorable(ranks)], ranks[scorable(ranks)]
    if len(set(ranks)) > 1:
        points = BestViewPoint().fit_transform(features, ranks)
        embedding = {"Best View Point": (points, ordinality(points, ranks))}
        figures["latent"] = draw_embeddings(embedding, ranks, cohort.scale.names)
    gallery = worst_errors(evaluation, lambda one, _: restore_uptake(scans[one.scan]))
    write_evaluation(folder, evaluation, gallery, figures)
    write_csv(folder / "grades.csv", grade_columns(len(cohort.scale)), map(grade_row, results))
    write_csv(folder / "folds.csv", ("scan", "grade", "patient", "fold"), _folds(cohort, run))
    write_csv(folder / "findings.csv", ("scan", "status", "reason"), map(asdict, cohort.findings))
    suspects = _suspect_labels(cohort, results)
    write_csv(folder / "suspect_labels.csv", list(suspects[0]), suspects)
    metrics = evaluation.metrics()
    warnings = [finding.reason for finding in cohort.findings if not finding.scan]
    outliers = run.outliers | copies_among(cohort.scans)
    report_outliers(run.folder, cohort.scans, outliers)
    write_page(
        run.folder / CARD_NAME,
        "card.html",
        model=manifest,
        metrics=metrics,
        warnings=warnings,
        commissionings=_commissionings(cohort, manifest, outliers),
        audited=run.audit,
    )
    return metrics


def _suspect_labels(cohort: Cohort, results: list[ScanResult]) -> list[dict[str, object]]:
    """Rank the labels by how many grades they lie from what a model that never saw them expects."""
    probabilities, names = np.array([one.probabilities for one in results]), cohort.scale.names
    errors = (probabilities * abs(np.arange(len(names)) - cohort.ranks[:, None])).sum(axis=1)
    return [
        {
            "scan": results[row].scan,
            "label": cohort.ranks[row],
            "label_name": names[cohort.ranks[row]],
            "grade": results[row].grade,
            "grade_name": results[row].grade_name,
            "p_label": probabilities[row, cohort.ranks[row]],
            "expected_error": errors[row],
            "trained_on": results[row].trained_on,
        }
        for row in np.argsort(-errors, kind="stable")
    ]


def _commissionings(
    cohort: Cohort, manifest: Manifest, outliers: dict[str, str]
) -> list[Commissioning]:
    names, records = site_names(cohort), []
    for profile in [manifest.general_profile, *manifest.profiles]:
        rows = np.flatnonzero((names == profile.site) & (cohort.ranks == 0))
        normals = [cohort.scans[row] for row in rows]
        records.append(Commissioning(profile.site, profile.norms, normals, outliers))
    return records


def _prediction(result: ScanResult) -> Prediction:
    review = result.status == "review"
    return Prediction(
        result.scan,
        result.grade,
        result.probabilities,
        review,
        result.model,
        result.trained_on,
        age=result.age,
    )


def _folds(cohort: Cohort, run: CrossValidation) -> list[dict[str, object]]:
    return [
        {"scan": file.name, "grade": label.rank, "patient": label.patient, "fold": fold + 1}
        for file, label, fold in zip(cohort.files, cohort.labels, run.fold_of, strict=True)
    ]
