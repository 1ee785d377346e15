"""Automatic alignment of simulated native scans, against their true poses."""

import time

import numpy as np
import workbench
from workbench import column, rows

from spectgrade import ordinal_metrics
from spectgrade.imaging.alignment import align
from spectgrade.imaging.nifti import read_nifti
from spectgrade.imaging.placement import striatal_distance_mm
from spectgrade.imaging.shapes import pose_matrix
from spectgrade.tasks import map_in_threads, silent

COHORT = {"per_grade": [200] * 4, "seed": 13}
TIMED_ALONE = 20


def main() -> None:
    native = workbench.cohort("native", native=True, **COHORT)
    truth = rows(native / "labels.csv")
    labels = column(truth, "grade")

    def error_mm(row: dict[str, str]) -> float:
        parts = (
            [float(row[f"{p}_{axis}"]) for axis in "xyz"] for p in ("shift", "turn", "stretch")
        )
        found = align(read_nifti((native / row["filename"],))).pose
        return striatal_distance_mm(found, pose_matrix(*parts))

    def measure() -> dict:
        errors = list(map_in_threads(error_mm, truth, "", silent))
        start = time.perf_counter()
        for row in truth[:TIMED_ALONE]:
            error_mm(row)
        return {"errors": errors, "seconds": (time.perf_counter() - start) / TIMED_ALONE}

    measured = workbench.once("alignment", measure)
    print(f"{measured['seconds']:.2f} s a scan, on one thread")
    for grade in range(4):
        errors = np.array(measured["errors"])[labels == grade]
        print(
            f"grade {grade}: median {np.median(errors):.2f} mm, {np.mean(errors < 4):.1%} under 4"
        )
    for data in (native, workbench.cohort("prealigned", **COHORT)):
        graded = workbench.grades(workbench.model(), data)
        given = column(graded, "grade")
        kept = np.isfinite(given)
        amae = ordinal_metrics(labels[kept], given[kept], n_grades=4)["amae"]
        refused = [int((~kept[labels == grade]).sum()) for grade in range(4)]
        print(f"{data.name} (simulated): AMAE {amae:.3f}; refused of 200 per grade: {refused}")


if __name__ == "__main__":
    main()
