"""The files of one scan: its aligned volume, regions, page, PDF and DICOM objects."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace

from spectgrade.batch.examination import Examination
from spectgrade.batch.regions import region_files, region_names
from spectgrade.errors import ModelError, SpectgradeError, did_you_mean
from spectgrade.measurement.scan import Scan
from spectgrade.model.model import Model
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.nifti import gzipped
from spectgrade.reports.brain_images import COLOUR_MAPS, DEFAULT_COLOUR_MAP, thumbnail
from spectgrade.reports.scan.report import ScanReport
from spectgrade.reports.scan.web_page import scan_page
from spectgrade.results.version import dicom_files

log = logging.getLogger(__name__)

# Neither ReportLab nor PDFium is safe for several threads.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class OutputOptions:
    """What is written beside the table of results."""

    reports: bool = False
    save_aligned: bool = False
    saliency: str = "occlusion"
    show_names: bool = False
    pdf: bool = False
    dicom: bool = False
    colour_map: str = DEFAULT_COLOUR_MAP
    save_regions: bool = False

    def __post_init__(self) -> None:
        if self.colour_map not in COLOUR_MAPS:
            hint = did_you_mean(self.colour_map, COLOUR_MAPS)
            raise SpectgradeError(f"Unknown --colour-map '{self.colour_map}'. {hint}")

    @property
    def described(self) -> tuple[object, ...]:
        """The options as release 0.2.0 listed them, and the later ones only if they are used."""
        is_plain = self.colour_map == DEFAULT_COLOUR_MAP and not self.save_regions
        return astuple(self)[: -2 if is_plain else None]

    @property
    def folders(self) -> list[str]:
        wanted = {
            "reports": self.reports,
            "patients": self.reports,
            "aligned": self.save_aligned,
            "pdf": self.pdf,
            "dicom": self.dicom,
            "regions": self.save_regions,
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def joined_with(self, folders: Sequence[str]) -> "OutputOptions":
        """Add the outputs that a folder has had, or a changed scan would leave a stale page."""
        return replace(
            self,
            reports=self.reports or "reports" in folders,
            save_aligned=self.save_aligned or "aligned" in folders,
            pdf=self.pdf or "pdf" in folders,
            dicom=self.dicom or "dicom" in folders,
            save_regions=self.save_regions or "regions" in folders,
        )

    def files(self, stem: str) -> list[str]:
        names = [f"reports/{stem}.html", f"aligned/{stem}.nii.gz", f"pdf/{stem}.pdf"]
        names += dicom_files(stem) + region_names(stem)
        return [name for name in names if name.partition("/")[0] in self.folders]


@dataclass(frozen=True)
class Finished:
    examination: Examination
    files: dict[str, bytes] = field(default_factory=dict)
    """Their contents, by their names in the results folder."""
    warnings: list[str] = field(default_factory=list)


def with_files(
    examination: Examination,
    report: ScanReport,
    file: ScanFile,
    outputs: OutputOptions,
    model: Model | None,
) -> Finished:
    """Make the files that are wanted. One that fails costs neither the grade nor the others."""
    scan, stem = report.scan, examination.stem
    entry, version, files, warnings = examination.entry, examination.version, {}, []

    @contextmanager
    def making(what: str) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            log.debug("Drawing failed.", exc_info=error)
            cause = str(error) if isinstance(error, SpectgradeError) else type(error).__name__
            warnings.append(f"{file.name}: its {what} could not be made ({cause}).")

    if outputs.save_aligned and isinstance(scan, Scan):
        with making("aligned volume"):
            files[f"aligned/{stem}.nii.gz"] = gzipped(scan.image)
    if outputs.save_regions and isinstance(scan, Scan):
        with making("regions"):
            files |= region_files(scan, stem)
    if outputs.reports:
        saliency = None
        if isinstance(scan, Scan):
            with making("thumbnail"):
                entry = replace(entry, thumbnail=thumbnail(scan.uptake))
        if model and isinstance(scan, Scan):
            with making("saliency map"):
                saliency = outputs.saliency, model.saliency_map(scan, outputs.saliency)
        with making("report"):
            files[entry.page] = scan_page(report, entry, version, saliency)
    as_dicom = outputs.dicom and file.kind == "dicom"
    if outputs.pdf or as_dicom:
        # These two modules are slow to import.
        from spectgrade.reports.scan.printed_page import PrintedPage

        with _DRAWING, making("printed page"):
            page = PrintedPage(report)
            files |= {f"pdf/{stem}.pdf": page.pdf} if outputs.pdf else {}
            if as_dicom:
                from spectgrade.pacs.objects import result_objects

                with making("DICOM objects"):
                    objects, version = result_objects(report, page, file, version)
                    files |= zip(dicom_files(stem), objects, strict=True)
    seen = replace(examination.seen, options="") if warnings else examination.seen
    return Finished(replace(examination, entry=entry, version=version, seen=seen), files, warnings)
