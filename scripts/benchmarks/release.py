"""Accuracy beside release 0.2.0 on the same scans, and a model of that release in today's code."""

from functools import partial

import pandas as pd
import workbench
from scoring import Scores
from workbench import WORK, released


def its_model_today() -> dict:
    model, scans = workbench.released_training_run()[0], workbench.linked_scans(200)
    figures, tables = {}, []
    for name, run in (("release", released), ("today", workbench.timed)):
        out = WORK / f"released-model-{name}"
        figures[name] = run("grade", model, scans, "--out", out, "--overwrite")
        tables.append(pd.read_csv(out / "grades.csv", dtype=str, keep_default_na=False))
    old, new = tables
    differing = (old != new[old.columns]).sum()
    return figures | {"cells that differ": differing[differing > 0].to_dict()}


def main() -> None:
    print("its model, 200 scans:", workbench.once("released-model", its_model_today), flush=True)
    test, tables = workbench.test_cohort(), {}
    for seed in workbench.SEEDS:
        old, out = workbench.released_training_run(seed)[0], WORK / f"release-grades-{seed}"
        workbench.once(out.name, partial(released, "grade", old, test, "--out", out, "--overwrite"))
        tables["release", seed] = pd.read_csv(out / "grades.csv", index_col="scan").grade
        today = workbench.results(workbench.model(seed), test).set_index("scan")
        tables["today", seed] = today.grade
    grades = pd.DataFrame(tables).dropna().astype(int)
    labels = today.label[grades.index].to_numpy()
    before, now = (Scores(grades[name].T.to_numpy(), labels) for name in ("release", "today"))
    print(f"{len(labels)} simulated scans\nrelease: {before}\ntoday: {now}")
    print(f"a change of {now.minus(before)}")


if __name__ == "__main__":
    main()
