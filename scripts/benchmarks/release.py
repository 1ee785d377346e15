"""`train` beside release 0.1.0 on the same scans, and a model of that release in today's code."""

import io
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import pandas as pd
import workbench

from spectgrade import ordinal_metrics

RELEASE = "30a1694"


def released(*arguments: object) -> dict:
    folder = workbench.WORK / "release"
    if not folder.exists():
        command, root = ["git", "archive", RELEASE], Path(__file__).parents[2]
        archive = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return workbench.timed_python("-m", "spectgrade", *arguments, "--overwrite", cwd=folder)


def amae(grades: Path, data: Path) -> float:
    both = pd.read_csv(grades).merge(
        pd.read_csv(data / "labels.csv"), left_on="scan", right_on="filename"
    )
    both = both.dropna(subset="grade_x")
    return ordinal_metrics(both.grade_y, both.grade_x.astype(int), n_grades=4)["amae"]


def main() -> None:
    test = workbench.test_cohort()
    for seed in workbench.SEEDS:
        old, out = (workbench.WORK / f"release-{name}-{seed}" for name in ("model", "grades"))
        train = ("train", workbench.training_cohort(seed), "--out", old, "--seed", seed)
        training = workbench.once(old.name, partial(released, *train))
        workbench.once(out.name, partial(released, "grade", old, test, "--out", out))
        new = workbench.results(workbench.model(seed), test)
        print(
            f"seed {seed}, AMAE (simulated): {amae(out / 'grades.csv', test):.3f} at the release, "
            f"{ordinal_metrics(new.label, new.grade, n_grades=4)['amae']:.3f} today. Training: "
            f"{training} and {workbench.training_run(seed)[1]}",
            flush=True,
        )


if __name__ == "__main__":
    main()
