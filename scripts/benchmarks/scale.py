"""Time and memory at ten times the size."""

from functools import partial

import workbench

from spectgrade.storage.csv_output import write_csv


def large_cohort():
    """5,016 different scans, out of the cohorts that are there anyway."""
    folder, labels = workbench.WORK / "large", []
    parts = [workbench.test_cohort(), workbench.unseen_cohort()]
    for part in [*parts, workbench.training_cohort(0), workbench.training_cohort(1)]:
        for row in workbench.rows(part / "labels.csv"):
            name = f"{part.name}/{row['filename']}"
            workbench.link(folder / name, part / row["filename"])
            labels.append(row | {"filename": name})
    write_csv(folder / "labels.csv", ("filename", "grade", "patient", "age", "origin"), labels)
    return folder


def grading() -> dict:
    model, out = workbench.model(), ("--out", workbench.WORK / "scale", "--overwrite")
    return {
        n: workbench.timed("grade", model, workbench.linked_scans(n), *out) for n in (1000, 10000)
    }


def main() -> None:
    print("grade:", workbench.once("scale-grading", grading), flush=True)
    train = partial(
        workbench.timed, "train", large_cohort(), "--out", workbench.WORK / "model-large"
    )
    print("train, 508:", workbench.training_run()[1])
    print("train, 5,016:", workbench.once("scale-training", train))


if __name__ == "__main__":
    main()
