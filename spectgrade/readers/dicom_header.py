"""What a DICOM header says: who, when, which camera, and whether it is a DaTscan."""

import re
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.decimals import parse_number
from spectgrade.flags import Code, Flag, ScanError
from spectgrade.readers.raw_scan import Header, HeaderKeys, Identity, Technique
from spectgrade.storage.files import fingerprint

if TYPE_CHECKING:
    from pydicom import Dataset

IDENTITY_TAGS = (
    *("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "StudyDate", "SeriesDescription"),
    *("Manufacturer", "ManufacturerModelName", "ConvolutionKernel", "ReconstructionMethod"),
    *("ImageID", "SOPInstanceUID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
)
_UNITS_PER_YEAR = {"": 1, "Y": 1, "M": 12, "W": 365.25 / 7, "D": 365.25}

_PET_CLASSES = [f"1.2.840.10008.5.1.4.1.1.{number}" for number in ("128", "128.1", "130")]
_I123_KEV = 159
_I123 = re.compile(r"(?i)123\W*i|i(odine)?\W*123|ioflupane|dat\W*scan|C-114A4|21572004")
_POSITRON_NUCLIDES = (
    *((18, "f(luorine)?"), (11, "c(arbon)?"), (13, "n(itrogen)?"), (15, "o(xygen)?")),
    *((68, "ga(llium)?"), (64, "(cu|copper)"), (82, "(rb|rubidium)"), (89, "(zr|zirconium)")),
    (124, "i(odine)?"),
)
_POSITRON_EMITTER = re.compile(
    "|".join(
        rf"(?<!\d){mass}\W*{element}|\b{element}\W*{mass}\b" for mass, element in _POSITRON_NUCLIDES
    )
    + "|fdg|fluorodeoxyglucose|C-111A1|77004003",
    re.IGNORECASE,
)
# The field is free text in practice, and often in the site's language.
_HEAD = re.compile(
    r"(?i)head|brain|skull|cr[aâá]n[ieé]|c[eé]r[eé]b|cerv(eau|ello)|en[ck][eé](ph|f)al|neuro|striat"
    r"|gangli|kopf|hirn|sch(ä|ae|a)del|hoofd|hersen|hj[aäe]rn|huvud|hode|cabe[zcç]a|m[oó]z[eg]"
    r"|\b(t[eê]te|testa|cns|dat)\b|datscan|голов|мозг|[頭头脳脑腦뇌]"
)
_UNSTATED = re.compile(r"(?i)[\W\d]*|unknown|unspecified|undefined|other|none|n/?a|anon\w*")


def read_header(dataset: "Dataset") -> Header:
    name = _text(dataset, "PatientName").replace("^", " ").strip()
    accession = _text(dataset, "AccessionNumber")
    return Header(
        read_identity(dataset),
        age=_age(dataset),
        patient_name=name,
        accession_number=accession,
        sex=_sex(dataset),
        technique=_technique(dataset),
    )


def _sex(dataset: "Dataset") -> str:
    sex = _text(dataset, "PatientSex").upper()
    return sex if sex in ("F", "M") else ""


def _technique(dataset: "Dataset") -> Technique:
    """Read the technique. It is only reported, so a damaged value costs no grade."""
    injection = (dataset.get("RadiopharmaceuticalInformationSequence") or [dataset])[0]
    drugs = dataset.get("InterventionDrugInformationSequence") or ()
    dose = _positive(injection, "RadionuclideTotalDose")
    injected = _hours(_text(injection, "RadiopharmaceuticalStartTime"))
    scanned = _hours(_text(dataset, "AcquisitionTime"))
    return Technique(
        tracer=next(reversed(_tracer_names(dataset)), "").replace("^", ""),
        # NM objects have megabecquerels, and PET objects becquerels.
        activity_mbq=dose / 1e6 if dose and dose > 1e5 else dose,
        delay_hours=round((scanned - injected) % 24, 2) if injected and scanned else None,
        counts=_positive(dataset, "CountsAccumulated"),
        drugs=", ".join(filter(None, (_text(drug, "InterventionDrugName") for drug in drugs))),
    )


def _positive(holder: "Dataset", keyword: str) -> float | None:
    try:
        number = read_number(holder, keyword)
    except (ScanError, ValueError, OverflowError):
        return None
    return number if number > 0 else None


def _hours(time: str) -> float:
    """Read a time of day. 0 if there is none, which is also what anonymisers write."""
    parts = re.match(r"(\d\d):?(\d\d)", time)
    return int(parts[1]) + int(parts[2]) / 60 if parts else 0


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


def read_keys(dataset: "Dataset", slice_type: list[str] | None) -> HeaderKeys:
    """Fingerprint a header's UIDs and person. `slice_type` is None for a whole volume."""

    def key(text: str) -> str:
        return fingerprint(text) if text else ""

    instance = _text(dataset, "SOPInstanceUID") if slice_type is None else ""
    return HeaderKeys(
        series=key(_text(dataset, "SeriesInstanceUID") or instance),
        volume=key(instance) if slice_type is None else fingerprint(slice_type),
        owner=key(_text(dataset, "PatientID", "StudyInstanceUID")),
        patient_id=key(_text(dataset, "PatientID").casefold()),
        issuer=key(_text(dataset, "IssuerOfPatientID").casefold()),
        birth_date=key(str(_date(dataset, "PatientBirthDate") or "")),
        sex=key(_sex(dataset)),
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


def read_numbers(holder: "Dataset", keyword: str) -> np.ndarray:
    """Read an attribute's numbers, or none if the header does not state it."""
    value = holder.get(keyword)
    texts = [] if value is None else [str(one).strip() for one in np.ravel(value)]
    numbers = np.array([parse_number(text) for text in texts if text])
    if not np.isfinite(numbers).all():
        raise ScanError(Code.NOT_A_NUMBER(keyword=keyword))
    return numbers


def read_number(holder: "Dataset", keyword: str) -> float:
    """Read an attribute's first number, or 0 if the header does not state it."""
    numbers = read_numbers(holder, keyword)
    return float(numbers[0]) if len(numbers) else 0.0


def check_body_part(dataset: "Dataset") -> None:
    regions = dataset.get("AnatomicRegionSequence") or ()
    names = [dataset.get("BodyPartExamined"), *(region.get("CodeMeaning") for region in regions)]
    parts = [str(name) for name in names if name and not _UNSTATED.fullmatch(str(name))]
    if parts and not any(map(_HEAD.search, parts)):
        raise ScanError(Code.OTHER_BODY_PART(part=parts[0].lower()))


def tracer_flags(dataset: "Dataset") -> tuple[Flag, ...]:
    """Flag a tracer or an energy window that may not be a DaTscan's. Refuse a true PET scan."""
    windows, tracers = _energy_windows(dataset), _tracer_names(dataset)
    in_window = any(low <= _I123_KEV <= high for low, high in windows)
    says_i123 = in_window or any(map(_I123.search, tracers))
    if emitter := next(filter(_POSITRON_EMITTER.search, tracers), ""):
        emitter = emitter.replace("^", "")
        if is_pet_object(dataset) and not says_i123:
            raise ScanError(Code.PET_SCAN(tracer=emitter))
        return (Code.PET_TRACER(tracer=emitter),)
    if windows and not in_window:
        low, high = windows[0]
        return (Code.ENERGY_WINDOW(low=low, high=high),)
    if is_pet_object(dataset) and not says_i123:
        return (Code.STORED_AS_PET(),)
    return ()


def _energy_windows(dataset: "Dataset") -> list[tuple[float, float]]:
    # NM objects nest the ranges, and PET objects do not.
    windows = [
        (read_number(span, "EnergyWindowLowerLimit"), read_number(span, "EnergyWindowUpperLimit"))
        for holder in (*(dataset.get("EnergyWindowInformationSequence") or ()), dataset)
        for span in holder.get("EnergyWindowRangeSequence") or ()
    ]
    return [window for window in windows if all(window)]


def _tracer_names(dataset: "Dataset") -> list[str]:
    names = []
    for tracer in dataset.get("RadiopharmaceuticalInformationSequence") or ():
        for sequence in ("RadionuclideCodeSequence", "RadiopharmaceuticalCodeSequence"):
            for code in tracer.get(sequence) or ():
                names.append(code.get("CodeMeaning") or code.get("CodeValue"))
        names.append(tracer.get("Radiopharmaceutical"))
    return [str(name) for name in names if name]


def is_pet_object(header: "Dataset") -> bool:
    """Whether it is stored as PET. Some workstations store SPECT so, for more viewers' sake."""
    return header.get("Modality") == "PT" or header.get("SOPClassUID") in _PET_CLASSES
