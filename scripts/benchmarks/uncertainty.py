"""Calibration, intervals and review on a fresh simulated cohort, weighted to the training mix."""

import numpy as np
import workbench
from workbench import column, rows

from spectgrade.evaluation.reliability import reliability

TRAINING_MIX = np.array([314, 42, 52, 100])


def figures(graded: list[dict[str, str]], truth: list[dict[str, str]]) -> dict[str, float]:
    kept = np.isfinite(column(graded, "grade"))
    grade, p_abnormal, low, high = (
        column(graded, name)[kept] for name in ("grade", "p_abnormal", "grade_low", "grade_high")
    )
    labels, true = (column(truth, name)[kept].astype(int) for name in ("grade", "true_grade"))
    weights = (TRAINING_MIX / np.bincount(labels))[labels]
    review = np.array([row["status"] == "review" for row in graded])[kept]
    covered, wrong = (low <= labels) & (labels <= high), (grade > 0) != (true > 0)
    return {
        "calibration error": reliability(p_abnormal, labels > 0, weights).error,
        **{f"coverage of grade {rank}": covered[labels == rank].mean() for rank in range(4)},
        "mean width in grades": np.average(high - low + 1, weights=weights),
        "sent to review": np.average(review, weights=weights),
        "normal-or-abnormal errors": np.average(wrong, weights=weights),
        "of which in review": np.average(review[wrong], weights=weights[wrong]),
    }


def main() -> None:
    test = workbench.test_cohort()
    truth = rows(test / "labels.csv")
    runs = [figures(workbench.grades(workbench.model(s), test), truth) for s in workbench.SEEDS]
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        print(f"{name} (simulated): {values.mean():.3f}, by seed {values.round(3)}")


if __name__ == "__main__":
    main()
