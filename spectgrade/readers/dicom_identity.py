"""Who, when and which camera, from a DICOM header."""

import re
from datetime import date
from typing import TYPE_CHECKING

from spectgrade.readers.record import Header, Identity

if TYPE_CHECKING:
    from pydicom import Dataset

IDENTITY_TAGS = (
    *("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "StudyDate", "SeriesDescription"),
    *("Manufacturer", "ManufacturerModelName", "ConvolutionKernel", "ReconstructionMethod"),
    "ImageID",
)
_UNITS_PER_YEAR = {"": 1, "Y": 1, "M": 12, "W": 365.25 / 7, "D": 365.25}


def read_header(dataset: "Dataset") -> Header:
    name = _text(dataset, "PatientName").replace("^", " ").strip()
    accession = _text(dataset, "AccessionNumber")
    return Header(
        read_identity(dataset), age=_age(dataset), patient_name=name, accession_number=accession
    )


def read_identity(dataset: "Dataset") -> Identity:
    scanned = _date(dataset, "StudyDate")
    method = _text(dataset, "ReconstructionMethod", "ConvolutionKernel")
    return Identity(
        patient_id=_text(dataset, "PatientID"),
        study_uid=_text(dataset, "StudyInstanceUID"),
        series_uid=_text(dataset, "SeriesInstanceUID"),
        date=scanned.isoformat() if scanned else "",
        camera=_text(dataset, "Manufacturer", "ManufacturerModelName"),
        # NM has no field for it, and workstations name the image or the series after it.
        reconstruction=method or _text(dataset, "ImageID") or _text(dataset, "SeriesDescription"),
    )


def _text(dataset: "Dataset", *keywords: str) -> str:
    words: list[object] = []
    for element in (dataset[keyword] for keyword in keywords if dataset.get(keyword)):
        words += element.value if element.VM > 1 else [element.value]
    return " ".join(" ".join(map(str, words)).split())


def _date(dataset: "Dataset", keyword: str) -> date | None:
    try:
        return date.fromisoformat(_text(dataset, keyword))
    except ValueError:
        return None


def _age(dataset: "Dataset") -> float | None:
    born, scanned = _date(dataset, "PatientBirthDate"), _date(dataset, "StudyDate")
    if stated := re.fullmatch(r"(\d{1,5}) ?([YMWD]?)", _text(dataset, "PatientAge").upper()):
        years = round(int(stated[1]) / _UNITS_PER_YEAR[stated[2]], 1)
    elif born and scanned:
        years = (scanned - born).days // 365.25
    else:
        return None
    # Anonymisers write 000Y, or one date for both.
    return years if 1 <= years <= 120 else None
