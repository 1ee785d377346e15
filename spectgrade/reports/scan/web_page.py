"""A scan's report as a web page."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from spectgrade.measurement.crop import crop_on_mni
from spectgrade.measurement.scan import Scan
from spectgrade.model.norms import Norms
from spectgrade.reports import brain_images
from spectgrade.reports.brain_images import (
    CORONAL,
    SAGITTAL,
    SLAB,
    View,
    palette,
    reference_outlines,
)
from spectgrade.reports.charts import Dot, Plot, age_plot
from spectgrade.reports.pages import render_page
from spectgrade.reports.scan.report import ScanReport
from spectgrade.results.result import Entry
from spectgrade.results.version import Version

_VIEWER_MM = range(-24, 41, 4)
# A map weaker than this is drawn faintly, so that a normal scan's noise is not made to glow.
_FULL_SALIENCY = {"occlusion": 1.0, "grad-cam": 1e-9}


def scan_page(
    report: ScanReport,
    entry: Entry,
    version: Version,
    saliency: tuple[str, np.ndarray] | None = None,
) -> bytes:
    pictures = _pictures(report, report.scan, saliency) if isinstance(report.scan, Scan) else None
    content = {"report": report, "result": report.result, "model": report.manifest}
    return render_page(
        "scan.html", entry=entry, mark=page_mark(entry, version), pictures=pictures, **content
    )


def page_mark(entry: Entry, version: Version) -> str:
    """Name the result that a page shows, so that `view` never takes it for another's."""
    return f"result {entry.key} {version.number} {version.seed}"


def parts_of(page: str) -> dict[str, str]:
    """Cut a page into the parts that scan.html marks. Users' text cannot hold such a mark."""
    return dict(re.findall(r"(?s)<!--part (\w+)-->(.*?)<!--/part-->", page))


def without_answers(pictures: str) -> str:
    return re.sub(r"(?s)<!--answer-->.*?<!--/answer-->", "", pictures)


def _pictures(
    report: ScanReport, scan: Scan, saliency: tuple[str, np.ndarray] | None
) -> dict[str, Any]:
    regions, method, strengths = list(scan.regions.values()), "", None
    if saliency:
        method, evidence = saliency
        evidence = evidence / max(evidence.max(), _FULL_SALIENCY[method])
        strengths = crop_on_mni(evidence, scan.method)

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
        "first_slice": _VIEWER_MM.index(4),
        "others": list(map(drawn, (CORONAL, *SAGITTAL))),
        "colour_bar": brain_images.colour_bar(),
        "colours": colour_tables(),
        "z_map": _z_map(report.z_picture) if report.z_picture else None,
        "age_plot": _age_plot(report.norms, scan) if report.norms else None,
        "window": brain_images.SBR_SCALE,
        "grey_scale": brain_images.GREY_SCALE,
    }


@cache
def colour_tables() -> dict[str, list[str]]:
    """List each colour map's red, green and blue, as an SVG filter takes them."""
    tables = {name: palette(33, name)[:, :3].T / 255 for name in brain_images.COLOUR_MAPS}
    return {
        name: [" ".join(map(str, channel)) for channel in table.round(3).tolist()]
        for name, table in tables.items()
    }


def _z_map(picture: tuple[np.ndarray, list[np.ndarray]]) -> dict[str, Any]:
    shares, outlines = picture
    return {
        "image": brain_images.z_image(shares),
        "outline": brain_images.svg_path(outlines),
        "size": shares.shape[::-1],
        "bar": brain_images.z_image(np.linspace(0, 1, 61)[None]),
        "scale": brain_images.Z_SCALE,
    }


def _age_plot(norms: Norms, scan: Scan) -> Plot:
    doubt = "" if scan.header.sides_known else "?"
    dots = [
        Dot(scan.age or 65, scan.sbr[f"posterior_putamen_{side}"], side, True, letter + doubt)
        for side, letter in (("right", "R"), ("left", "L"))
    ]
    plot = age_plot("Posterior putamen, and normals ± 2 SD", norms, dots, scan.age, scan.sex)
    return replace(plot, width=290, x_title="Age" if scan.age else "Age (this scan's is unknown)")


@cache
def _reference_path(view: View) -> str:
    return brain_images.svg_path(reference_outlines(view))
