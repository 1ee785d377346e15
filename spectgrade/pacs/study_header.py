"""What result objects take over from their scan's header, however incomplete or invalid it is."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import DA, TM, validate_value

from spectgrade.readers.dicom_series import open_dicom

# A PACS files by these, so even an invalid one is copied as it is.
_IDENTIFIERS = (
    *("PatientID", "IssuerOfPatientID", "PatientName"),
    *("StudyInstanceUID", "StudyID", "AccessionNumber"),
)
_DETAILS = (
    *("PatientBirthDate", "PatientSex", "PatientAge", "StudyDate", "StudyTime"),
    *("StudyDescription", "ReferringPhysicianName"),
)
_REFERENCES = ("SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_TAGS = [*_IDENTIFIERS, *_DETAILS, *_REFERENCES]


def derived_uid(*parts: object) -> str:
    """Derive a UID from `parts`, under the root for UUIDs, which needs no registration."""
    digest = hashlib.sha256(json.dumps(["spectgrade", *parts]).encode()).digest()
    return f"2.25.{UUID(bytes=digest[:16], version=5).int}"


@dataclass(frozen=True)
class StudyHeader:
    study: Dataset
    """The attributes of the patient and the study, as decoded text."""
    instances: list[tuple[str, ...]]
    """The series, class and instance UID of each file that has all three."""

    @classmethod
    def read(cls, files: Sequence[Path], digest: str) -> "StudyHeader | None":
        """Read the files' headers, or None if they name nothing. `digest` replaces a study UID."""
        headers = list(map(_texts, files))
        named = [one for one in headers if one.keys() & _IDENTIFIERS or one.keys() & _REFERENCES]
        if not named:
            return None
        texts = {"StudyInstanceUID": derived_uid("study", digest), **named[0]}
        study = Dataset()
        for keyword, text in texts.items():
            if keyword in _IDENTIFIERS or (keyword in _DETAILS and _is_valid(keyword, text)):
                study.add(unchecked(keyword, text))
        references = {tuple(one.get(keyword, "") for keyword in _REFERENCES) for one in headers}
        return cls(study, sorted(filter(all, references)))


def unchecked(keyword: str, text: str) -> DataElement:
    """Make an element without validation, since a complaint would quote what may be a name."""
    return DataElement(keyword, dictionary_VR(keyword), text, validation_mode=config.IGNORE)


def _texts(path: Path) -> dict[str, str]:
    texts = {}
    with suppress(Exception):  # A bad header can make pydicom raise almost anything.
        header = open_dicom(path, stop_before_pixels=True, specific_tags=_TAGS)
        for keyword in _TAGS:
            with suppress(Exception):
                element = header[keyword]
                values = element.value if element.VM > 1 else [element.value or ""]
                if text := "\\".join(map(_as_text, values)).strip():
                    texts[keyword] = text
    return texts


def _as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _is_valid(keyword: str, text: str) -> bool:
    if keyword == "PatientSex":
        return text in ("M", "F", "O")
    kind = dictionary_VR(keyword)
    try:
        validate_value(kind, text, config.RAISE)
        if kind in ("DA", "TM"):  # The pattern alone lets ranges and 31 February through.
            (DA if kind == "DA" else TM)(text)
    except ValueError:
        return False
    return "\\" not in text
