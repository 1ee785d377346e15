"""`spectgrade measure`."""

from collections.abc import Sequence

from spectgrade.model.results import ScanResult
from spectgrade.running.runner import Runner
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, silent
from spectgrade.workflows.earlier_folders import is_continued, method_to_go_on_with
from spectgrade.workflows.judge import Judge
from spectgrade.workflows.scan_batch import ScanBatch
from spectgrade.workflows.scan_outputs import Extras


def measure(
    scans: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    reports: bool = False,
    pdf: bool = False,
    dicom: bool = False,
    save_aligned: bool = False,
    ages: StrPath | None = None,
    show_names: bool = False,
    convention: str | None = None,
    alignment: str = "auto",
    nudges: StrPath | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    append: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[ScanResult]:
    """Align, check and measure scans with no model, and write `measures.csv` if `out` is given.

    The arguments are those of `grade`. The results have no grade, and the status "measured",
    "review" or "refused".

    >>> (result,) = spectgrade.measure("patient.dcm")
    >>> result.status, result.sbr["putamen_left"] < result.sbr["putamen_right"]
    ('measured', True)
    """
    judge = Judge(None)
    if out and is_continued(out, "measure", append=append, overwrite=overwrite):
        judge = Judge(None, method_to_go_on_with(out))
    runner = Runner.checked(scheduler, jobs)
    batch = ScanBatch.find(
        scans, ages=ages, convention=convention, alignment=alignment, nudges=nudges
    )
    extras = Extras(reports, save_aligned, "", show_names, pdf, dicom)
    return batch.run(
        judge, out, extras, runner=runner, overwrite=overwrite, append=append, progress=progress
    )
