"""A scan's report as three DICOM objects in its study: a picture, numbers and a PDF."""

import io
from dataclasses import replace
from datetime import datetime
from typing import Any

import highdicom as hd
from pydicom import DataElement, Dataset
from pydicom.sr.coding import Code
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, NuclearMedicineImageStorage

from spectgrade.pacs.references import add_references
from spectgrade.pacs.structured_report import measurement_report, private_scheme
from spectgrade.pacs.study_header import UTF_8, StudyHeader, derived_uid
from spectgrade.readers.discovery import ScanFile
from spectgrade.reports.scan.printed_page import PrintedPage
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.version import Version
from spectgrade.version import __version__

_TITLES = {"picture": "picture", "numbers": "numbers", "pdf": "PDF"}
_SERIES_NUMBERS = {"picture": 9001, "numbers": 9002, "pdf": 9003}
_PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def result_objects(
    report: ScanReport, page: PrintedPage, file: ScanFile, version: Version
) -> tuple[list[bytes], Version]:
    """Build the three objects' files. The version that comes back lists them."""
    source = StudyHeader.read(file.files, report.scan.header.pixels or file.digest())
    # highdicom refuses invalid values, so it builds on a blank study, which is then filled in.
    objects = {
        "picture": _picture(report, page, version),
        "numbers": _numbers(report, version),
        "pdf": _pdf(report, page, version),
    }
    files, references = [], {}
    for kind, one in objects.items():
        replaced = [earlier[kind] for earlier in version.replaced]
        add_references(one, source.instances, replaced)
        files.append(_finished(one, report, source, datetime.fromisoformat(version.made)))
        uids = (one.StudyInstanceUID, one.SeriesInstanceUID, one.SOPClassUID, one.SOPInstanceUID)
        references[kind] = list(map(str, uids))
    return files, replace(version, objects=references)


def _device_uid(report: ScanReport) -> str:
    return derived_uid("device", report.result.model)


def _series(report: ScanReport, version: Version, kind: str) -> dict[str, Any]:
    refused = ", refused" if report.result.status == "refused" else ""
    replacing = ", replaces earlier" if version.replaced else ""
    series, instance = (derived_uid(version.seed, kind, part) for part in ("series", "instance"))
    if kind in version.objects:  # An earlier release derived them in another way.
        _, series, _, instance = version.objects[kind]
    return {
        "series_instance_uid": series,
        "sop_instance_uid": instance,
        "series_number": _SERIES_NUMBERS[kind] + 10 * len(version.replaced),
        "instance_number": 1,
        "series_description": f"RESEARCH ONLY spectgrade {_TITLES[kind]}{refused}{replacing}",
        "manufacturer": "spectgrade",
        "manufacturer_model_name": "spectgrade",
        "software_versions": __version__,
    }


def _picture(report: ScanReport, page: PrintedPage, version: Version) -> Dataset:
    picture = hd.sc.SCImage(
        page.picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=derived_uid(version.seed),
        **_series(report, version, "picture"),
    )
    picture.PatientOrientation = []  # highdicom wants one, but a page has none.
    picture.ConversionType = "SYN"
    picture.BodyPartExamined = "BRAIN"
    picture.BurnedInAnnotation = "YES" if report.show_names else "NO"
    picture.ImageComments = " ".join(report.notices)
    if report.replaces:
        picture.DerivationDescription = report.replaces
    return picture


def _numbers(report: ScanReport, version: Version) -> Dataset:
    blank, uid = Dataset(), derived_uid(version.seed)
    for keyword in _MAY_BE_EMPTY:
        setattr(blank, keyword, None)
    blank.StudyInstanceUID = blank.SeriesInstanceUID = blank.SOPInstanceUID = uid
    blank.SOPClassUID = NuclearMedicineImageStorage
    numbers = hd.sr.ComprehensiveSR(
        evidence=[blank],
        content=measurement_report(report, uid, _device_uid(report)),
        is_complete=True,
        record_evidence=False,
        coding_schemes=[private_scheme()],
        **_series(report, version, "numbers"),
    )
    numbers.pop("CurrentRequestedProcedureEvidenceSequence", None)
    return numbers


def _pdf(report: ScanReport, page: PrintedPage, version: Version) -> Dataset:
    """Wrap the PDF. highdicom has no class for that, so its attributes are set here."""
    document = hd.base.SOPClass(
        study_instance_uid=derived_uid(version.seed),
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **_series(report, version, "pdf"),
    )
    document.ConversionType = "SYN"
    document.AcquisitionDateTime = None
    document.BurnedInAnnotation = "YES" if report.show_names else "NO"
    document.DocumentTitle = " ".join(["DaT SPECT report.", *report.notices])
    document.ConceptNameCodeSequence = []
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = page.pdf
    document.EncapsulatedDocumentLength = len(page.pdf)
    return document


def _finished(dataset: Dataset, report: ScanReport, source: StudyHeader, made: datetime) -> bytes:
    day, time = made.strftime("%Y%m%d"), made.strftime("%H%M%S.%f")
    for event in ("Content", "Series", "InstanceCreation"):
        setattr(dataset, f"{event}Date", day)
        setattr(dataset, f"{event}Time", time)
    model = hd.ContributingEquipment(
        "spectgrade",
        _PROCESSING_EQUIPMENT,
        manufacturer_model_name=f"spectgrade {report.result.model or 'measure'}",
        software_versions=__version__,
        contribution_datetime=made,
        contribution_description=" ".join(report.notices),
    )
    model.DeviceUID = _device_uid(report)
    dataset.ContributingEquipmentSequence = [model]
    dataset.pop("SpecificCharacterSet", None)
    if source.character_set:
        dataset.SpecificCharacterSet = source.character_set
    if source.character_set != UTF_8:
        dataset.walk(_to_ascii)
    dataset.update(source.study)
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def _to_ascii(_: Dataset, element: DataElement) -> None:
    if isinstance(element.value, str) and not element.value.isascii():
        plain = element.value.translate(str.maketrans("×−–·", "x--."))
        element.value = plain.encode("ascii", "replace").decode()
