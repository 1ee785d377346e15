"""An examination's technique in words, and what about it is out of the usual range."""

import re

from spectgrade.readers.raw_scan import Technique

_ACTIVITY_MBQ, _DELAY_HOURS, _LEAST_COUNTS = (111, 185), (3, 6), 1.5e6
_SLACK = 0.05
"""A dose calibrator and a clock in a header are no more exact than this."""
_BLOCKING_DRUGS = re.compile(
    r"(?i)\w*(cocain|am(ph|f)etamin|methylphenidat|modafinil|bupropion|phentermin|mazindol"
    r"|ephedrin|benza?tropin|ritalin|concerta|adderall|wellbutrin|zyban|provigil)\w*"
)


def technique_in_words(technique: Technique) -> str:
    stated = {
        "Tracer: {}": technique.tracer,
        "Activity: {:.0f} MBq": technique.activity_mbq,
        "Delay: {:.1f} h": technique.delay_hours,
        "Counts: {:.2g} million": technique.counts and technique.counts / 1e6,
        "Drugs: {}": technique.drugs,
    }
    return " ".join(f"{form.format(value)}." for form, value in stated.items() if value)


def technique_notes(technique: Technique) -> list[str]:
    notes = []
    for name, value, (low, high), unit in (
        ("activity", technique.activity_mbq, _ACTIVITY_MBQ, "MBq"),
        ("delay", technique.delay_hours, _DELAY_HOURS, "h"),
    ):
        if value and not low * (1 - _SLACK) <= value <= high * (1 + _SLACK):
            notes.append(f"The {name}, {value:.3g} {unit}, is outside {low} to {high} {unit}.")
    if technique.counts and technique.counts < _LEAST_COUNTS:
        notes.append(f"The header states {technique.counts:,.0f} counts, under 1.5 million.")
    if drugs := [found[0] for found in _BLOCKING_DRUGS.finditer(technique.drugs)]:
        notes.append(
            f"A listed drug ({', '.join(drugs)}) can block the transporter and read as loss."
        )
    return notes
