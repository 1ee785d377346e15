"""The 95% operating point, the README's figure, and the time that `evaluate` takes."""

import baselines
import numpy as np
import pandas as pd
import workbench

from spectgrade import Model, evaluate
from spectgrade.config import Preprocessing

TEST_WEIGHTS = {1: 42, 2: 52, 3: 100}


def operating_point() -> None:
    test, reached = workbench.loaded(workbench.test_cohort(), Preprocessing()), []
    for seed in workbench.SEEDS:
        model = Model.load(workbench.model(seed), settings={"grading.rule": "sensitivity"})
        called = np.array([model.grade(scan).grade > 0 for scan in test.scans])
        found = [called[test.ranks == grade].mean() for grade in TEST_WEIGHTS]
        sensitivity = np.average(found, weights=list(TEST_WEIGHTS.values()))
        reached.append((sensitivity, 1 - called[test.ranks == 0].mean()))
    print("sensitivity and specificity (simulated), by seed:", np.round(reached, 3).tolist())


def graders() -> dict[str, pd.DataFrame]:
    training, test = (
        workbench.loaded(folder, Preprocessing())
        for folder in (workbench.training_cohort(), workbench.test_cohort())
    )
    network = workbench.results(workbench.model(), workbench.test_cohort())
    p = baselines.fitted("logistic regression", training).predict_proba(
        baselines.ratio_features(test)
    )
    regression = pd.DataFrame(p, columns=[f"p_{rank}" for rank in range(4)])
    regression = regression.assign(
        scan=network.scan, grade=baselines.median_grade(p), trained_on="simulated"
    )
    return {"spectgrade": network.loc[:, :"training_mix"], "regression on SBRs": regression}


def seconds(tables: dict[str, pd.DataFrame], copies: int) -> dict:
    """Two tables and a score column, with every scan repeated as another patient's."""
    folder, labels = (
        workbench.WORK / f"evaluate-{copies}",
        pd.read_csv(workbench.test_cohort() / "labels.csv"),
    )
    folder.mkdir(exist_ok=True)
    labels = labels[["filename", "grade", "site", "sex", "age", "origin"]].rename(
        columns={"filename": "scan"}
    )
    rng = np.random.default_rng(0)
    for name, table in (tables | {"labels": labels}).items():
        many = pd.concat(
            table.assign(scan=f"{copy}-" + table.scan.str[6:]) for copy in range(copies)
        )
        many[many.filter(regex=r"^p_\d").columns] *= rng.uniform(0.999, 1.001, (len(many), 1))
        many.to_csv(folder / f"{name}.csv", index=False)
    files = [folder / f"{name}.csv" for name in tables]
    options = ("--labels", folder / "labels.csv", "--out", folder / "out", "--overwrite")
    return workbench.timed("evaluate", *files, "--score=-sbr_putamen", *options)


def main() -> None:
    operating_point()
    tables = graders()
    evaluate(
        tables, workbench.test_cohort() / "labels.csv", workbench.WORK / "study", overwrite=True
    )
    for copies in (4, 40):
        scans = copies * sum(workbench.TEST_MIX)
        print(f"evaluate, {scans} scans:", seconds(tables, copies))


if __name__ == "__main__":
    main()
