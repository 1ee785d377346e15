"""Whether a DICOM header describes a DaTscan: the body part and the tracer."""

import re
from typing import TYPE_CHECKING

from spectgrade.errors import ScanError
from spectgrade.readers.dicom_numbers import read_number
from spectgrade.readers.dicom_series import is_pet_object

if TYPE_CHECKING:
    from pydicom import Dataset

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


def check_body_part(dataset: "Dataset") -> None:
    regions = dataset.get("AnatomicRegionSequence") or ()
    names = [dataset.get("BodyPartExamined"), *(region.get("CodeMeaning") for region in regions)]
    parts = [str(name) for name in names if name and not _UNSTATED.fullmatch(str(name))]
    if parts and not any(map(_HEAD.search, parts)):
        raise ScanError(
            f"The header says that this is a scan of the {parts[0].lower()}, not of the head. "
            "Export the brain scan, or correct BodyPartExamined if it is wrong."
        )


def tracer_cautions(dataset: "Dataset") -> tuple[str, ...]:
    """Refuses a true PET scan."""
    windows, tracers = _energy_windows(dataset), _tracer_names(dataset)
    in_window = any(low <= _I123_KEV <= high for low, high in windows)
    says_i123 = in_window or any(map(_I123.search, tracers))
    if emitter := next(filter(_POSITRON_EMITTER.search, tracers), ""):
        emitter = emitter.replace("^", "")
        if is_pet_object(dataset) and not says_i123:
            raise ScanError(
                f"The header says that this is a PET scan with {emitter}, not an I-123 SPECT. "
                "Export the DaTscan, or correct the radionuclide if it is wrong."
            )
        return (f"The header names {emitter}, a PET tracer. Check that this is a DaTscan.",)
    if windows and not in_window:
        low, high = windows[0]
        return (
            f"The energy window, {low:.0f}-{high:.0f} keV, misses I-123's {_I123_KEV} keV. "
            "Check that this is a DaTscan.",
        )
    if is_pet_object(dataset) and not says_i123:
        return (
            "It is stored as PET, and the header does not say I-123. Check that this is a DaTscan.",
        )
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
