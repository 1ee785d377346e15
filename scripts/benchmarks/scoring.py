"""AMAE and MMAE over several training seeds, with intervals that are paired by test scan."""

import numpy as np
import pandas as pd

from spectgrade import ordinal_metrics

_REPLICATES = 2000


class Scores:
    """`runs` holds the grades given to the test scans, a row per training seed."""

    def __init__(self, runs: list[list[int]], labels: np.ndarray) -> None:
        errors = abs(np.array(runs) - labels)
        by_grade = [errors[:, labels == grade] for grade in range(4)]
        metrics = [ordinal_metrics(labels, run, n_grades=4) for run in runs]
        self.by_seed = np.array([one["amae"] for one in metrics])
        self.amae, self.mmae = self.by_seed.mean(), np.mean([one["mmae"] for one in metrics])
        self.sensitivities = np.array([np.mean(part == 0) for part in by_grade])
        # One seed for every method, so that all are scored on the same resampled scans.
        rng = np.random.default_rng(0)
        self.replicates = np.mean(
            [
                rng.choice(part.mean(axis=0), (_REPLICATES, part.shape[1])).mean(axis=1)
                for part in by_grade
            ],
            axis=0,
        )

    def __str__(self) -> str:
        return (
            f"AMAE {_with_interval(self.amae, self.replicates)}, by seed {self.by_seed.round(3)}; "
            f"MMAE {self.mmae:.3f}; sensitivities {self.sensitivities.round(2)}"
        )

    def minus(self, other: "Scores") -> str:
        return _with_interval(self.amae - other.amae, self.replicates - other.replicates)


def _with_interval(value: float, replicates: np.ndarray) -> str:
    low, high = np.percentile(replicates, [2.5, 97.5])
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def median_grade(probabilities: np.ndarray) -> np.ndarray:
    """For probabilities from balanced classes, this is the default model's decision rule."""
    return (probabilities.cumsum(axis=1) < 0.5).sum(axis=1)


def summary(frame: pd.DataFrame) -> dict[str, float]:
    """Of `workbench.results`. The share in review is for the published mix of grades."""
    covered = frame.label.between(frame.grade_low, frame.grade_high).groupby(frame.label).mean()
    review = frame.status.eq("review").groupby(frame.label).mean()
    z = frame.loc[frame.label == 0, ["z_putamen_left", "z_putamen_right"]].to_numpy(float)
    return {
        "amae": ordinal_metrics(frame.label, frame.grade, n_grades=4)["amae"],
        "review": np.average(review, weights=(314, 42, 52, 100)),
        **{f"coverage {grade}": share for grade, share in covered.items()},
        "width": (frame.grade_high - frame.grade_low + 1).mean(),
        "z mean": pd.Series(z.ravel()).mean(),
        "z sd": pd.Series(z.ravel()).std(),
    }


def show(name: str, frames: list[pd.DataFrame]) -> None:
    table = pd.DataFrame(map(summary, frames)).dropna(axis=1, how="all").round(3)
    figures = (f"{key} {seeds.mean():.3f} {seeds.tolist()}" for key, seeds in table.items())
    print(f"{name} (simulated): {'; '.join(figures)}", flush=True)
