"""Noticing a scan unlike those that a model was trained on, where its grade cannot be trusted."""

from collections.abc import Sequence

import numpy as np

from spectgrade.measurement.scan import Scan

Ranges = dict[str, tuple[float, float]]

UNFAMILIAR = "The scan is unlike the training scans"

# How far past the training scans' range a trait may lie, as a share of that range.
_MARGIN = 0.25
# Clipping the negative values, which is harmless, brightens the air by about this much.
_LEAST_MARGINS = {"air": 0.06}

# What a value below and above the range means. None: harmless.
_MEANINGS = {
    "noise": (None, "it is noisier"),
    "core": ("the brain's core is darker", "the brain's core is brighter"),
    "air": (None, "the air around the head is brighter"),
    "binding": ("its binding is lower", "its binding is higher"),
    "pattern": (
        "its putamen is weaker against its caudate",
        "its caudate is weaker against its putamen",
    ),
}


_OF_THE_PATIENT = ("binding", "pattern")


def _traits(scan: Scan, gain: float | None) -> dict[str, float]:
    def better_side(region: str) -> float:
        sbr = max(scan.sbr[f"{region}_left"], scan.sbr[f"{region}_right"])
        return np.log1p(max(sbr * (gain or 1), -0.9))

    caudate, putamen = better_side("caudate"), better_side("putamen")
    return scan.technique | {"binding": max(caudate, putamen), "pattern": putamen - caudate}


def familiar_ranges(scans: Sequence[Scan], gain: float | None = None) -> Ranges:
    traits = [_traits(scan, gain) for scan in scans]
    ranges = {}
    for name in _MEANINGS:
        if values := [trait[name] for trait in traits if np.isfinite(trait[name])]:
            # Percentiles, so that one odd training scan does not make everything familiar.
            low, high = np.percentile(values, [0.5, 99.5]).tolist()
            margin = max((high - low) * max(_MARGIN, 15 / len(values)), _LEAST_MARGINS.get(name, 0))
            ranges[name] = (low - margin, high + margin)
    return ranges


def camera_ranges(scans: Sequence[Scan], gain: float | None, general: Ranges) -> Ranges:
    """A camera's own ranges. Its few scans do not show every disease, so those stay as wide."""
    ranges = familiar_ranges(scans, gain)
    for name in _OF_THE_PATIENT:
        low, high = general[name]
        ranges[name] = (min(low, ranges[name][0]), max(high, ranges[name][1]))
    return ranges


def unfamiliarity(scan: Scan, ranges: Ranges, gain: float | None) -> str:
    """A caution, or "" for a scan like the training scans."""
    traits, differences = _traits(scan, gain), []
    for name, (low, high) in ranges.items():
        below, above = _MEANINGS[name]
        if traits[name] < low:
            differences.append(below)
        elif traits[name] > high:
            differences.append(above)
    if not (stated := ", and ".join(filter(None, differences))):
        return ""
    return f"{UNFAMILIAR}: {stated}. Check it, and adapt the model to this camera and protocol."
