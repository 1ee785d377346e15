"""Automatic alignment of simulated native scans, against their true poses."""

import time

import numpy as np
import workbench
from threadpoolctl import threadpool_limits
from workbench import column, rows

from spectgrade import ordinal_metrics
from spectgrade.alignment.record import striatal_distance_mm
from spectgrade.config import Preprocessing
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.measurement.pipeline import load
from spectgrade.measurement.scan import Refusal, Request
from spectgrade.model.model import Model
from spectgrade.readers.sources import as_source

PER_GRADE = 50
TIMED_ALONE = 20


def measure(native, truth: list[dict[str, str]]) -> dict:
    model = Model.load(workbench.model())

    def error_and_scan(row: dict[str, str]):
        parts = (
            [float(row[f"{p}_{axis}"]) for axis in "xyz"] for p in ("shift", "turn", "stretch")
        )
        scan = load(
            Request(as_source(native / row["filename"])), Preprocessing(), keep_uptake=False
        )
        if isinstance(scan, Refusal):
            return np.inf, None
        return striatal_distance_mm(scan.pose, pose_matrix(*parts)), scan

    errors, scans = zip(*workbench.on_all_cores(error_and_scan, truth), strict=True)
    with threadpool_limits(1):
        error_and_scan(truth[0])
        start = time.perf_counter()
        for row in truth[:TIMED_ALONE]:
            error_and_scan(row)
        seconds = (time.perf_counter() - start) / TIMED_ALONE
    grades = [model.grade(scan).grade if scan else np.nan for scan in scans]
    return {"errors": errors, "grades": grades, "seconds": seconds}


def main() -> None:
    native = workbench.varied_cohort(PER_GRADE, native=True)
    truth = rows(native / "labels.csv")
    labels = column(truth, "grade")
    measured = workbench.once("alignment", lambda: measure(native, truth))
    print(f"{measured['seconds']:.2f} s a scan, on one thread")
    for grade in range(4):
        errors = np.array(measured["errors"])[labels == grade]
        print(
            f"grade {grade}: median {np.median(errors):.2f} mm, {np.mean(errors < 4):.1%} under 4"
        )
    prealigned = workbench.grades(
        workbench.model(), workbench.varied_cohort(PER_GRADE, native=False)
    )
    both = {"native": np.array(measured["grades"]), "prealigned": column(prealigned, "grade")}
    for name, given in both.items():
        kept = np.isfinite(given)
        amae = ordinal_metrics(labels[kept], given[kept], n_grades=4)["amae"]
        refused = [int((~kept[labels == grade]).sum()) for grade in range(4)]
        print(f"{name} (simulated): AMAE {amae:.3f}; refused of {PER_GRADE} per grade: {refused}")


if __name__ == "__main__":
    main()
