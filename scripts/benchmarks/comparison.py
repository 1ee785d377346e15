"""The quick comparison on 508 simulated scans."""

import workbench


def main() -> None:
    data, out = workbench.training_cohort(), workbench.WORK / "comparison"
    print(workbench.once("comparison", lambda: workbench.timed("compare", data, "--out", out)))
    print((out / "results.csv").read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
