"""The default model beside the labels' own noise and the regressions on binding ratios."""

from functools import partial

import baselines
import numpy as np
import workbench
from scoring import Scores

from spectgrade.cohort.cohort import Cohort
from spectgrade.config import Preprocessing
from spectgrade.model.model import Model


def test_cohorts() -> list[Cohort]:
    folders = workbench.test_cohort(), workbench.unseen_cohort()
    return [workbench.loaded(folder, Preprocessing()) for folder in folders]


def truth(name: str = "grade") -> np.ndarray:
    return workbench.column(workbench.rows(workbench.test_cohort() / "labels.csv"), name)


def _grades(method: str, seed: int) -> list[list[int]]:
    if method in baselines.ON_RATIOS:
        training = workbench.loaded(workbench.training_cohort(seed), Preprocessing())
        return baselines.grades_from_ratios(method, training, test_cohorts())
    model = Model.load(workbench.model(seed))
    return [[model.grade(scan).grade for scan in test.scans] for test in test_cohorts()]


def scores(method: str) -> list[Scores]:
    """On the training sites, and on the unseen site."""
    runs = [
        workbench.once(f"{method}-{seed}", partial(_grades, method, seed))
        for seed in workbench.SEEDS
    ]
    return [Scores(site, truth()) for site in zip(*runs, strict=True)]


def main() -> None:
    print("All simulated. In brackets: 95% intervals.")
    bound = baselines.grades_from_true_binding(workbench.TEST_MIX, workbench.TEST_SEED)
    print("labels' own noise:", Scores([truth("true_grade")], truth()))
    print("from the true binding:", Scores([bound], truth()))
    default, _ = scores("default")
    for method in ("default", *baselines.ON_RATIOS):
        seen, unseen = scores(method)
        print(f"{method}: {seen}")
        print(f"  unseen site: {unseen}\n  a rise of {unseen.minus(seen)}")
        if method != "default":
            print(f"  the default's AMAE is lower by a share of {default.share_below(seen)}")
    test = workbench.loaded(workbench.test_cohort(), Preprocessing())
    for region in ("putamen", "caudate"):
        sbr = np.array([s.sbr[f"{region}_left"] + s.sbr[f"{region}_right"] for s in test.scans]) / 2
        means = np.array([sbr[test.ranks == grade].mean() for grade in range(4)])
        patients = np.average(means[1:], weights=(42, 52, 100))
        print(f"mean {region} SBR by grade: {means.round(2)}; patients {patients:.2f}")


if __name__ == "__main__":
    main()
