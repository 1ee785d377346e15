"""The one-page report of a scan."""

from pathlib import Path
from typing import Any

import numpy as np

from spectgrade.measurement.scan import Scan
from spectgrade.model.footing import footing_of
from spectgrade.model.manifest import Manifest
from spectgrade.model.results import ScanResult
from spectgrade.reports import brain_images
from spectgrade.reports.pages import write_page

_VIEWER_MM = range(-24, 41, 4)
# A map weaker than this is drawn faintly, so that a normal scan's noise is not made to glow.
_FULL_SALIENCY = {"occlusion": 1.0, "grad-cam": 1e-9}
_NOTABLE_ASYMMETRY = 15


def write_scan_page(
    path: Path,
    result: ScanResult,
    manifest: Manifest | None,
    scan: Scan | None = None,
    saliency: tuple[str, np.ndarray] | None = None,
    *,
    show_name: bool = False,
) -> None:
    """A refused scan has no `scan`, and one that was only measured no `manifest` or `saliency`."""
    details: dict[str, Any] = {"patient_name": ""}
    if scan:
        method, strengths = "", None
        if saliency:
            method, evidence = saliency
            strengths = evidence / max(evidence.max(), _FULL_SALIENCY[method])
            strengths = brain_images.saliency_on_mni(strengths, scan.method)
        footing = footing_of(manifest, scan.request.site, scan.identity) if manifest else None
        regions = list(scan.regions.values())
        details = {
            "patient_name": scan.header.patient_name if show_name else "",
            "norms": footing.profile.norms if footing else None,
            "grid": scan.grid,
            "sides_known": scan.header.sides_known,
            "lower_side": lower_side(result) if scan.header.sides_known else "",
            "saliency_method": method,
            "slab": _view(scan, regions, strengths, *brain_images.SLAB_MM),
            "slices": [_view(scan, regions, strengths, z, z) for z in _VIEWER_MM],
            "colour_bar": brain_images.colour_bar(),
            "sbr_scale": brain_images.SBR_SCALE,
        }
    write_page(path, "scan.html", result=result, model=manifest, **details)


def _view(
    scan: Scan, regions: list[np.ndarray], strengths: np.ndarray | None, low_mm: int, high_mm: int
) -> dict[str, Any]:
    stack = brain_images.slices(low_mm, high_mm)
    return {
        "low": low_mm,
        "high": high_mm,
        "uptake": brain_images.uptake_image(scan.uptake[..., stack]),
        "saliency": "" if strengths is None else brain_images.saliency_image(strengths[..., stack]),
        "regions": brain_images.region_outlines(regions, low_mm, high_mm),
    }


def lower_side(result: ScanResult) -> str:
    if not result.grade or result.ratios.get("asymmetry_putamen", 0) < _NOTABLE_ASYMMETRY:
        return ""
    return "left" if result.sbr["putamen_left"] < result.sbr["putamen_right"] else "right"
