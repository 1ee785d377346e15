"""A scan's report as a web page."""

from functools import cache
from typing import Any

import numpy as np

from spectgrade.measurement.scan import Scan
from spectgrade.reports import brain_images
from spectgrade.reports.brain_images import CORONAL, SAGITTAL, SLAB, View, reference_outlines
from spectgrade.reports.pages import render_page
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import Entry

_VIEWER_MM = range(-24, 41, 4)
# A map weaker than this is drawn faintly, so that a normal scan's noise is not made to glow.
_FULL_SALIENCY = {"occlusion": 1.0, "grad-cam": 1e-9}


def scan_page(
    report: ScanReport, entry: Entry, saliency: tuple[str, np.ndarray] | None = None
) -> bytes:
    pictures = _pictures(report.scan, saliency) if isinstance(report.scan, Scan) else None
    content = {"report": report, "result": report.result, "model": report.manifest}
    return render_page("scan.html", entry=entry, pictures=pictures, **content)


def _pictures(scan: Scan, saliency: tuple[str, np.ndarray] | None) -> dict[str, Any]:
    regions, method, strengths = list(scan.regions.values()), "", None
    if saliency:
        method, evidence = saliency
        evidence = evidence / max(evidence.max(), _FULL_SALIENCY[method])
        strengths = brain_images.saliency_on_mni(evidence, scan.method)

    def drawn(view: View) -> dict[str, Any]:
        picture = view.picture(scan.uptake)
        overlay = None if strengths is None else view.slab(strengths).max(axis=2)
        return {
            "view": view,
            "size": picture.shape[::-1],
            "uptake": brain_images.grey_image(picture),
            "saliency": "" if overlay is None else brain_images.saliency_image(overlay),
            "regions": brain_images.svg_path(view.outlines(regions)),
            "reference": _reference_path(view),
        }

    return {
        "saliency_method": method,
        "slab": drawn(SLAB),
        "slices": [drawn(View("Slice", 2, z, z)) for z in _VIEWER_MM],
        "others": list(map(drawn, (CORONAL, *SAGITTAL))),
        "colour_bar": brain_images.colour_bar(),
        "colours": (brain_images.palette(33)[:, :3].T / 255).round(3).tolist(),
        "window": brain_images.SBR_SCALE,
        "grey_scale": brain_images.GREY_SCALE,
    }


@cache
def _reference_path(view: View) -> str:
    return brain_images.svg_path(reference_outlines(view))
