"""Calibration, intervals and review on a fresh simulated cohort, weighted to the training mix."""

import numpy as np
import pandas as pd
import workbench

from spectgrade.evaluation.probabilities import reliability

TRAINING_MIX = np.array([314, 42, 52, 100])


def figures(frame: pd.DataFrame) -> dict[str, float]:
    names = ("grade", "p_abnormal", "grade_low", "grade_high", "label", "true_grade")
    grade, p_abnormal, low, high, labels, true = (frame[name].to_numpy() for name in names)
    weights = (TRAINING_MIX / np.bincount(labels))[labels]
    review = frame.status.eq("review").to_numpy()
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
    runs = [figures(workbench.results(workbench.model(s), test)) for s in workbench.SEEDS]
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        print(f"{name} (simulated): {values.mean():.3f}, by seed {values.round(3)}")


if __name__ == "__main__":
    main()
