"""Accuracy beside release 0.1.0 on the same scans, and a model of that release in today's code."""

from functools import partial
from pathlib import Path

import pandas as pd
import workbench
from workbench import WORK, released

from spectgrade import ordinal_metrics


def amae(grades: Path, data: Path) -> float:
    both = pd.read_csv(grades).merge(
        pd.read_csv(data / "labels.csv"), left_on="scan", right_on="filename"
    )
    both = both.dropna(subset="grade_x")
    return ordinal_metrics(both.grade_y, both.grade_x.astype(int), n_grades=4)["amae"]


def its_model_today() -> dict:
    model, scans = workbench.released_training_run()[0], workbench.linked_scans(200)
    figures, tables = {}, []
    for name, run in (("release", released), ("today", workbench.timed)):
        out = WORK / f"format-1-{name}"
        figures[name] = run("grade", model, scans, "--out", out, "--overwrite")
        tables.append(pd.read_csv(out / "grades.csv", dtype=str, keep_default_na=False))
    old, new = tables
    differing = (old != new[old.columns]).sum()
    return figures | {"cells that differ": differing[differing > 0].to_dict()}


def main() -> None:
    print("a format-1 model on 200 scans:", workbench.once("format-1", its_model_today), flush=True)
    test = workbench.test_cohort()
    for seed in workbench.SEEDS:
        old, out = workbench.released_training_run(seed)[0], WORK / f"release-grades-{seed}"
        workbench.once(out.name, partial(released, "grade", old, test, "--out", out, "--overwrite"))
        new = workbench.results(workbench.model(seed), test)
        print(
            f"seed {seed}, AMAE (simulated): {amae(out / 'grades.csv', test):.3f} at the release, "
            f"{ordinal_metrics(new.label, new.grade, n_grades=4)['amae']:.3f} today",
            flush=True,
        )


if __name__ == "__main__":
    main()
