"""The content of metrics.json. docs/results.md explains each key; None is an undefined value."""

from typing import Any, TypedDict


class SiteMetrics(TypedDict):
    amae: float
    mae: float
    accuracy: float
    sensitivity: float | None
    specificity: float | None
    n_per_class: list[int]
    intervals: dict[str, list[float] | None]


class AbnormalMetrics(TypedDict):
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    npv: float | None
    lr_positive: float | None
    lr_negative: float | None
    auc: float | None
    prevalence: float


class Metrics(TypedDict):
    scale: list[str]
    models: list[str]
    trained_on: str | None
    simulated_scans: bool
    out_of_fold: bool
    n_scored: int
    n_patients: int
    n_review: int
    n_refused: int
    n_unmatched: int
    n_synthetic: int
    n_not_common: int
    n_per_class: list[int]
    absent_grades: list[int]
    abnormal: AbnormalMetrics
    amae: float
    mmae: float
    mae: float
    mae_per_class: list[float | None]
    accuracy: float
    one_off_accuracy: float
    sensitivity_per_class: list[float | None]
    specificity_per_class: list[float | None]
    minimum_sensitivity: float
    geometric_mean_sensitivity: float
    extreme_grade_sensitivity: float | None
    kappa_linear: float | None
    kappa_quadratic: float | None
    kendall_tau_b: float | None
    spearman: float | None
    mean_cost: float
    auc_per_class: list[float | None]
    auc_per_cut: list[float | None]
    vus: float | None
    rps: float | None
    calibration_error: float | None
    confusion: list[list[int]]
    intervals: dict[str, Any]
    training_mix: list[float] | None
    mix_differs: bool
    calibration_error_corrected: float | None
    decision_curve: dict[str, Any]
    per_site: dict[str, SiteMetrics]
    per_sex: dict[str, SiteMetrics]
    per_age: dict[str, SiteMetrics]
    per_reader: dict[str, Any]
    agreement: dict[str, Any] | None
    graders: dict[str, dict[str, Any]]
    differences: list[dict[str, Any]]
