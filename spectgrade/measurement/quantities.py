"""Quantities derived from the binding ratios."""

from collections.abc import Mapping

from spectgrade.geometry.atlas import SIDES

# Under this SBR, a quotient of binding ratios is mostly noise.
_LEAST_DIVISOR = 0.15
_ASYMMETRY_REGIONS = ("caudate", "putamen", "striatum")

RATIO_NAMES = (
    *(f"putamen_to_caudate_{side}" for side in SIDES),
    *(f"asymmetry_{region}" for region in _ASYMMETRY_REGIONS),
)


def derived_ratios(sbr: Mapping[str, float]) -> dict[str, float]:
    """Putamen over caudate, and asymmetry = 200·|L - R| / (L + R), where they are stable."""
    ratios = {
        f"putamen_to_caudate_{side}": sbr[f"putamen_{side}"] / sbr[f"caudate_{side}"]
        for side in SIDES
        if sbr[f"caudate_{side}"] >= _LEAST_DIVISOR
    }
    for region in _ASYMMETRY_REGIONS:
        left, right = (sbr[f"{region}_{side}"] for side in SIDES)
        if (mean := (left + right) / 2) >= _LEAST_DIVISOR:
            ratios[f"asymmetry_{region}"] = 100 * abs(left - right) / mean
    return ratios
