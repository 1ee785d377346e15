"""The files that are made for each scan: its page, its PDF, its DICOM objects and its volume."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.readers.nifti_output import gzipped
from spectgrade.readers.scan_files import ScanFile
from spectgrade.reports.entry import Entry
from spectgrade.reports.scan_page import scan_page
from spectgrade.reports.scan_report import ScanReport
from spectgrade.workflows.judge import Judge

DICOM_KINDS = ("picture", "numbers", "pdf")
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Extras:
    """What is written beside the table of results."""

    reports: bool = False
    save_aligned: bool = False
    saliency: str = "occlusion"
    show_names: bool = False
    pdf: bool = False
    dicom: bool = False

    @property
    def folders(self) -> list[str]:
        wanted = {
            "reports": self.reports,
            "patients": self.reports,
            "aligned": self.save_aligned,
            "pdf": self.pdf,
            "dicom": self.dicom,
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def joined_with(self, folders: Sequence[str]) -> "Extras":
        """A folder keeps what it has had, or a changed scan would leave a stale page."""
        return replace(
            self,
            reports=self.reports or "reports" in folders,
            save_aligned=self.save_aligned or "aligned" in folders,
            pdf=self.pdf or "pdf" in folders,
            dicom=self.dicom or "dicom" in folders,
        )

    def files(self, stem: str) -> list[str]:
        names = [f"reports/{stem}.html", f"aligned/{stem}.nii.gz", f"pdf/{stem}.pdf"]
        return [
            name for name in names + dicom_files(stem) if name.partition("/")[0] in self.folders
        ]


def dicom_files(stem: str) -> list[str]:
    return [f"dicom/{stem}.{kind}.dcm" for kind in DICOM_KINDS]


def scan_outputs(
    entry: Entry, scan: Scan | Refusal, file: ScanFile, judge: Judge, extras: Extras
) -> Iterator[tuple[str, bytes]]:
    """Each file's name in the folder, and its content."""
    if extras.save_aligned and isinstance(scan, Scan):
        yield f"aligned/{entry.stem}.nii.gz", gzipped(scan.image)
    report = ScanReport(entry.result, scan, judge.manifest, extras.show_names)
    if extras.reports:
        saliency = None
        if judge.stored and isinstance(scan, Scan):
            saliency = extras.saliency, judge.stored.saliency(scan, extras.saliency)
        yield entry.page, scan_page(report, entry, saliency)
    as_dicom = extras.dicom and file.kind == "dicom"
    if not (extras.pdf or as_dicom):
        return
    from spectgrade.reports.printed_page import PrintedPage  # Matplotlib is slow to import.

    # Matplotlib's settings belong to the process, so its threads take turns.
    with _DRAWING:
        page = PrintedPage(report)
        files = {f"pdf/{entry.stem}.pdf": page.pdf} if extras.pdf else {}
        if as_dicom:
            from spectgrade.pacs.objects import result_objects  # So is highdicom.

            objects = result_objects(report, page, file, judge.fingerprint)
            files |= zip(dicom_files(entry.stem), objects, strict=False)
    yield from files.items()
