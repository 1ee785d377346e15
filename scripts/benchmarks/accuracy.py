"""The default model beside the labels' own noise and a regression on binding ratios."""

import numpy as np
import workbench
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from workbench import column, rows

from spectgrade import ordinal_metrics

REGIONS = ("caudate", "anterior_putamen", "posterior_putamen")


def six_ratios(grades: list[dict[str, str]]) -> np.ndarray:
    """The worse side first."""
    left, right = (
        np.stack([column(grades, f"sbr_{region}_{side}") for region in REGIONS], axis=1)
        for side in ("left", "right")
    )
    left_is_worse = column(grades, "sbr_putamen_left") < column(grades, "sbr_putamen_right")
    return np.where(left_is_worse[:, None], np.hstack([left, right]), np.hstack([right, left]))


def median_grade(regression: Pipeline, ratios: np.ndarray) -> np.ndarray:
    """With balanced classes, this is the default model's decision rule."""
    return (regression.predict_proba(ratios).cumsum(axis=1) < 0.5).sum(axis=1)


def tuned_regression(ratios: np.ndarray, labels: np.ndarray) -> Pipeline:
    def negative_amae(regression: Pipeline, held_out: np.ndarray, true: np.ndarray) -> float:
        return -ordinal_metrics(true, median_grade(regression, held_out), n_grades=4)["amae"]

    fit = LogisticRegression(class_weight="balanced", max_iter=5000)
    steps = [("warp", FunctionTransformer()), ("scale", StandardScaler()), ("fit", fit)]
    grid = {"warp__func": [None, np.log1p], "fit__C": np.logspace(-2, 3, 6)}
    return GridSearchCV(Pipeline(steps), grid, scoring=negative_amae).fit(ratios, labels)


def main() -> None:
    model, test = workbench.model(), workbench.test_cohort()
    graded, truth = workbench.grades(model, test), rows(test / "labels.csv")
    labels = column(truth, "grade")
    regression = tuned_regression(
        six_ratios(rows(model / "evaluation/grades.csv")),
        column(rows(model / "evaluation/folds.csv"), "grade"),
    )
    for name, predicted in {
        "labels' own noise": column(truth, "true_grade"),
        "regression on six SBRs": median_grade(regression, six_ratios(graded)),
        "default model": column(graded, "grade"),
    }.items():
        scores = ordinal_metrics(labels, predicted, n_grades=4)
        print(
            f"{name} (simulated): AMAE {scores['amae']:.3f}, MMAE {scores['mmae']:.3f}, "
            f"sensitivities {scores['sensitivity_per_class'].round(2)}"
        )
    for region in ("putamen", "caudate"):
        sbr = (column(graded, f"sbr_{region}_left") + column(graded, f"sbr_{region}_right")) / 2
        means = np.array([sbr[labels == grade].mean() for grade in range(4)])
        patients = np.average(means[1:], weights=(42, 52, 100))
        print(f"mean simulated {region} SBR by grade: {means.round(2)}; patients {patients:.2f}")


if __name__ == "__main__":
    main()
