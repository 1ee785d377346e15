"""A scan's report as three DICOM objects in its study: a picture, numbers and a PDF."""

import io
from datetime import datetime
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, NuclearMedicineImageStorage

from spectgrade.pacs.structured_report import measurement_report, private_scheme
from spectgrade.pacs.study_header import StudyHeader, derived_uid, unchecked
from spectgrade.readers.discovery import ScanFile
from spectgrade.reports.scan.printed_page import PrintedPage
from spectgrade.reports.scan.report import ScanReport
from spectgrade.version import __version__

_SERIES_NUMBERS = {"picture": 9001, "numbers": 9002, "PDF": 9003}
_PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
_UTF_8 = "ISO_IR 192"
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def result_objects(
    report: ScanReport, page: PrintedPage, file: ScanFile, grader: str
) -> list[bytes]:
    """Build the three objects' files, or none if the scan's header is beyond reading."""
    source = StudyHeader.read(file.files, file.digest())
    if source is None:
        return []
    # highdicom refuses invalid values, so it builds on a blank study, which is then filled in.
    uid = _result_uid(report, source, grader)
    objects = [_picture(report, page, uid), _numbers(report, source, uid), _pdf(report, page, uid)]
    return [_finished(one, report, source) for one in objects]


def _result_uid(report: ScanReport, source: StudyHeader, grader: str) -> str:
    """Derive a result's UID from what it measures, since a PACS may encode a scan anew."""
    result, study = report.result, source.study
    scan = [str(study.get("PatientID")), study.StudyInstanceUID, source.instances]
    numbers = {name: round(value, 2) for name, value in sorted(result.sbr.items())}
    verdict = [result.status, result.grade, result.reason]
    options = [result.age, result.site, report.show_names]
    return derived_uid(scan, numbers, verdict, grader, options)


def _device_uid(report: ScanReport) -> str:
    return derived_uid("device", report.result.model)


def _series(report: ScanReport, uid: str, kind: str) -> dict[str, Any]:
    refused = ", refused" if report.result.status == "refused" else ""
    return {
        "series_instance_uid": derived_uid(uid, kind, "series"),
        "sop_instance_uid": derived_uid(uid, kind, "instance"),
        "series_number": _SERIES_NUMBERS[kind],
        "instance_number": 1,
        "series_description": f"RESEARCH ONLY spectgrade {kind}{refused}",
        "manufacturer": "spectgrade",
        "manufacturer_model_name": "spectgrade",
        "software_versions": __version__,
    }


def _picture(report: ScanReport, page: PrintedPage, uid: str) -> Dataset:
    picture = hd.sc.SCImage(
        page.picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=uid,
        **_series(report, uid, "picture"),
    )
    picture.PatientOrientation = []  # highdicom wants one, but a page has none.
    picture.ConversionType = "SYN"
    picture.BodyPartExamined = "BRAIN"
    picture.BurnedInAnnotation = "YES" if report.show_names else "NO"
    picture.ImageComments = " ".join(report.notices)
    return picture


def _numbers(report: ScanReport, source: StudyHeader, uid: str) -> Dataset:
    blank = Dataset()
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
        **_series(report, uid, "numbers"),
    )
    numbers.pop("CurrentRequestedProcedureEvidenceSequence", None)
    if source.instances:
        series = Dataset()
        series.add(unchecked("SeriesInstanceUID", source.instances[0][0]))
        series.ReferencedSOPSequence = _references(source)
        study = Dataset()
        study.add(source.study["StudyInstanceUID"])
        study.ReferencedSeriesSequence = [series]
        numbers.CurrentRequestedProcedureEvidenceSequence = [study]
    return numbers


def _references(source: StudyHeader) -> list[Dataset]:
    references = []
    for _, sop_class, instance in source.instances:
        reference = Dataset()
        reference.add(unchecked("ReferencedSOPClassUID", sop_class))
        reference.add(unchecked("ReferencedSOPInstanceUID", instance))
        references.append(reference)
    return references


def _pdf(report: ScanReport, page: PrintedPage, uid: str) -> Dataset:
    """Wrap the PDF. highdicom has no class for that, so its attributes are set here."""
    document = hd.base.SOPClass(
        study_instance_uid=uid,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **_series(report, uid, "PDF"),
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


def _finished(dataset: Dataset, report: ScanReport, source: StudyHeader) -> bytes:
    # The source's own character set could not hold every grade's name and every reason.
    dataset.SpecificCharacterSet = _UTF_8
    dataset.update(source.study)
    model = hd.ContributingEquipment(
        "spectgrade",
        _PROCESSING_EQUIPMENT,
        manufacturer_model_name=f"spectgrade {report.result.model or 'measure'}",
        software_versions=__version__,
        contribution_datetime=datetime.now(),
        contribution_description=" ".join(report.notices),
    )
    model.DeviceUID = _device_uid(report)
    dataset.ContributingEquipmentSequence = [model]
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()
