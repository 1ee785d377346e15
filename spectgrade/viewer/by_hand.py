"""What a reader sees while moving a head: three planes, and the ratios as they would be saved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spectgrade.batch.jobs import Job, nudged
from spectgrade.config import Preprocessing
from spectgrade.geometry.mni import MNI_SHAPE
from spectgrade.measurement.methods import REGIONS
from spectgrade.measurement.pipeline import load, unchecked_uptake
from spectgrade.measurement.scan import Scan
from spectgrade.reports.brain_images import View, grey_image, reference_outlines, svg_path

_PLANES = (View("Axial", 2, 4, 4), View("Coronal", 1, 6, 6), View("Sagittal", 0, 24, 24))
_REGIONS = ("caudate", "putamen", "posterior_putamen")


def planes() -> list[dict[str, Any]]:
    sizes = (view.picture(np.empty(MNI_SHAPE, bool)).shape[::-1] for view in _PLANES)
    return [
        {
            "name": view.name,
            "axis": view.axis,
            "level": view.low_mm,
            "marks": view.marks,
            "size": size,
        }
        for view, size in zip(_PLANES, sizes, strict=True)
    ]


def moved(job: Job, nudge: Sequence[float], reader: str) -> Job:
    """Give a job a reader's nudge. An empty one goes back to the automatic alignment."""
    is_new = tuple(nudge) != job.alignment.nudge
    return replace(nudged(job, tuple(nudge)), moved_by=reader if is_new else job.moved_by)


def preview(
    job: Job, method: Preprocessing, levels: Sequence[int], *, with_answers: bool
) -> dict[str, Any]:
    scan = load(job.request, method)
    if isinstance(scan, Scan):
        uptake, regions, reason = scan.uptake, scan.regions, " ".join(scan.cautions)
        ratios = [
            [name.replace("_", " ").capitalize()]
            + [f"{scan.sbr[f'{name}_{side}']:.2f}" for side in ("right", "left")]
            for name in _REGIONS
        ]
    else:
        uptake, regions = unchecked_uptake(job.request, method), REGIONS[method.regions]().parts()
        ratios, reason = [], f"Like this, the scan is refused. {scan.reason}"
    views = (replace(view, low_mm=mm, high_mm=mm) for view, mm in zip(_PLANES, levels, strict=True))
    pictures = [
        {
            "caption": view.caption,
            "uptake": grey_image(view.picture(uptake)),
            "regions": svg_path(view.outlines(regions.values())),
            "reference": svg_path(reference_outlines(view)),
        }
        for view in views
    ]
    if not with_answers:
        return {"pictures": pictures, "ratios": None, "reason": ""}
    return {"pictures": pictures, "ratios": ratios, "reason": reason}
