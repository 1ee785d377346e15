"""`spectgrade simulate`."""

from pathlib import Path

from spectgrade.errors import SpectgradeError
from spectgrade.simulation.cohort_files import cohort_files, write_cohort
from spectgrade.simulation.disease import published_mix
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, silent

_MOST_READERS = 20


def simulate(
    out: StrPath,
    *,
    scans: int | list[int] = 508,
    seed: int = 0,
    native: bool = False,
    readers: int = 1,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write a labelled simulated cohort, `scans/` and `labels.csv`, and return its folder.

    Args:
        scans: How many scans in all, in the mix 314/42/52/100; or a count for each grade.
        native: Leave the scans as the camera reconstructed them, instead of on the MNI grid.
        readers: With more than one, each gets a column, and `grade` is their median.

    >>> folder = spectgrade.simulate("two-scans", scans=[1, 0, 0, 1], seed=5)
    >>> sorted(path.name for path in folder.glob("scans/*"))
    ['sim5-0001.nii.gz', 'sim5-0002.nii.gz']
    """
    check_seed(seed)
    per_grade = list(scans) if isinstance(scans, list | tuple) else published_mix(max(scans, 0))
    if len(per_grade) != 4 or min(per_grade) < 0 or sum(per_grade) < 1:
        raise SpectgradeError(f"--scans must be 1 or more, or four counts; found {scans}.")
    if not 1 <= readers <= _MOST_READERS:
        raise SpectgradeError(f"--readers must be from 1 to {_MOST_READERS}; found {readers}.")
    with OutputFolder(out, "simulate", ("scans", "labels.csv"), overwrite=overwrite) as folder:
        folder.begin([per_grade, seed, native], cohort_files(sum(per_grade), seed))
        write_cohort(
            folder.path, per_grade, seed, native=native, readers=readers, progress=progress
        )
        folder.finish()
    return folder.path
