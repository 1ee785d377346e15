"""`spectgrade simulate`."""

from pathlib import Path

import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.imaging.nifti import write_nifti
from spectgrade.simulation.disease import draw_patients, published_mix
from spectgrade.simulation.examination import examine
from spectgrade.simulation.sites import SITES
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, map_in_threads, silent


def simulate(
    out: StrPath,
    *,
    scans: int | list[int] = 508,
    seed: int = 0,
    native: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write a labelled simulated cohort, `scans/` and `labels.csv`, and return its folder.

    Args:
        scans: How many scans in all, in the mix 314/42/52/100; or a count for each grade.
        native: Leave the scans as the camera reconstructed them, instead of on the MNI grid.
    """
    check_seed(seed)
    per_grade = list(scans) if isinstance(scans, list | tuple) else published_mix(max(scans, 0))
    if len(per_grade) != 4 or min(per_grade) < 0 or sum(per_grade) < 1:
        raise SpectgradeError(f"--scans must be 1 or more, or four counts; found {scans}.")
    folder = OutputFolder(Path(out), "simulate", ("scans", "labels.csv"), overwrite)
    folder.begin([per_grade, seed, native])
    patients = draw_patients(per_grade, np.random.default_rng(seed))

    def write_scan(index: int) -> dict[str, object]:
        patient, rng = patients[index], np.random.default_rng([seed, index + 1])
        site = SITES[rng.integers(len(SITES))]
        volume, pose = examine(patient, site, rng, native=native)
        # The seed in the name keeps one cohort's grades from matching another's labels.
        name = f"sim{seed}-{index + 1:04d}"
        write_nifti(folder.path / f"scans/{name}.nii.gz", volume, in_mni=not native)
        return {
            "filename": f"scans/{name}.nii.gz",
            "grade": patient.label,
            "patient": name,
            "site": site.name,
            "age": patient.age,
            "sex": patient.sex,
            "origin": "simulated",
            "true_grade": patient.true_grade,
            "true_severity": patient.severity,
            "worse_side": patient.worse_side,
            **pose.columns(),
        }

    rows = list(map_in_threads(write_scan, range(len(patients)), "Simulating scans", progress))
    write_csv(folder.path / "labels.csv", list(rows[0]), rows)
    folder.finish()
    return folder.path
