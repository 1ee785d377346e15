"""The 95% operating point, suspect labels, the README's figure, and `evaluate`'s time."""

import shutil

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
    p = baselines.regression(training).predict_proba(baselines.ratio_features(test))
    regression = pd.DataFrame(p, columns=[f"p_{rank}" for rank in range(4)])
    regression = regression.assign(
        scan=network.scan, grade=baselines.median_grade(p), trained_on="simulated"
    )
    return {"spectgrade": network.loc[:, :"training_mix"], "regression on SBRs": regression}


def seconds(tables: dict[str, pd.DataFrame], copies: int, run=workbench.timed) -> dict:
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
    return run("evaluate", *files, "--score=-sbr_putamen", *options)


def suspect_labels() -> None:
    """Move 5% of a cohort's labels by two grades."""
    data, out = workbench.training_cohort(), workbench.WORK / "moved-labels"
    labels = pd.read_csv(data / "labels.csv")
    moved = labels.sample(frac=0.05, random_state=0).index
    labels.loc[moved, "grade"] = (labels.grade[moved] + 2) % 4
    labels.to_csv(table := workbench.WORK / "moved-labels.csv", index=False)
    workbench.once(
        out.name, lambda: workbench.timed("train", data, "--labels", table, "--out", out)
    )
    top = pd.read_csv(out / "evaluation/suspect_labels.csv").scan[: len(labels) // 10]
    print(f"{labels.filename[moved].isin(top).sum()} of {len(moved)} moved labels in the top tenth")


def main() -> None:
    operating_point()
    suspect_labels()
    tables = graders()
    evaluate(
        tables, workbench.test_cohort() / "labels.csv", workbench.WORK / "study", overwrite=True
    )
    for copies in (4, 40):
        scans = copies * sum(workbench.TEST_MIX)
        print(f"evaluate, {scans} scans:", seconds(tables, copies))
    shutil.rmtree(workbench.WORK / "evaluate-4")
    print("in release 0.2.0, 2400 scans:", seconds(tables, 4, workbench.released))


if __name__ == "__main__":
    main()
