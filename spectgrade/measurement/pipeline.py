"""The one path from a source to a measured scan."""

import logging
from dataclasses import replace

import numpy as np

from spectgrade.alignment.record import Guidance
from spectgrade.config import Preprocessing
from spectgrade.errors import ScanError, SpectgradeError
from spectgrade.geometry.mni import mean_of_seen
from spectgrade.geometry.volume import Volume
from spectgrade.measurement.crop import crop_striatum
from spectgrade.measurement.intensities import SATURATED
from spectgrade.measurement.methods import REGIONS
from spectgrade.measurement.other_tools import other_ratios
from spectgrade.measurement.probes import Probes
from spectgrade.measurement.quality import (
    check_contrast,
    check_coverage,
    check_pose,
    check_way_up,
    saturates_striatum,
)
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.measurement.standardising import standardise
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.record import Header, RawScan
from spectgrade.readers.sources import read_source

log = logging.getLogger(__name__)

SECONDS_TO_LOAD = 0.025


def load(request: Request, method: Preprocessing, *, keep_uptake: bool = True) -> Scan | Refusal:
    """Whatever goes wrong inside a scan refuses that scan alone."""
    source = request.source
    header = Header(source.identity) if isinstance(source, ScanFile) else Header()
    try:
        raw = read_source(source, request.convention)
        header = raw.header
        return _measure(request, raw, method, keep_uptake)
    except Exception as error:
        return Refusal(source.name, explain_failure(error), header)


def uptake_at(pose: np.ndarray, request: Request, method: Preprocessing) -> np.ndarray:
    """The normalised scan, read again and laid at a pose that is known, with no registration."""
    volume, _ = standardise(read_source(request.source, request.convention).volume)
    regions = REGIONS[method.regions]()
    aligned = regions.lay_at(volume, pose)
    return aligned.whole() / np.float32(_level(regions.background(aligned, method.reference)))


def restore_uptake(scan: Scan) -> Scan:
    return replace(scan, kept_uptake=uptake_at(scan.pose, scan.request, scan.method))


def explain_failure(error: Exception) -> str:
    if isinstance(error, SpectgradeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The image does not fit in memory. Free some, or export a coarser matrix."
    log.debug("A scan failed unexpectedly.", exc_info=error)
    return (
        f"spectgrade failed on this scan ({type(error).__name__}: {str(error)[:200]}). "
        "Export it in another format, and report this as a fault."
    )


def _measure(request: Request, raw: RawScan, method: Preprocessing, keep_uptake: bool) -> Scan:
    volume, intensities = standardise(raw.volume)
    regions = REGIONS[method.regions]()
    try:
        alignment = regions.align(volume, request.guidance)
        cautions = check_pose(alignment, request.guidance)
        aligned = regions.lay_at(volume, alignment.pose)
        background = regions.background(aligned, method.reference)
        cautions += check_coverage(aligned, background)
        level = _level(background)
        probes = Probes.take(alignment, aligned, level)
        cautions += check_contrast(probes, intensities.darkest / level)
    except ScanError as error:
        if not intensities.faults:
            raise
        raise ScanError(" ".join(intensities.faults)) from error
    faults = intensities.faults
    if intensities.clipped and saturates_striatum(aligned):
        faults = [*faults, SATURATED]
    if faults:  # They upset the other checks, whose reasons would then mislead.
        cautions = ()
    means = regions.means(aligned, alignment.shifts, level)
    return Scan(
        request=request,
        method=method,
        header=replace(raw.header, sides_known=False) if alignment.turned_over else raw.header,
        grid=_describe_grid(raw.volume),
        pose=alignment.pose,
        moved=alignment.moved,
        cautions=(*raw.cautions, *faults, *check_way_up(alignment), *cautions),
        notes=(*intensities.notes, *_describe_nudge(request.guidance)),
        technique=probes.technique,
        shifts=alignment.shifts,
        sbr={name: mean - 1 for name, mean in means.items()},
        other_sbr=other_ratios(aligned, alignment.pose, means, level),
        crop=crop_striatum(aligned, level, method),
        kept_uptake=aligned.whole() / np.float32(level) if keep_uptake else None,
    )


def _level(background: np.ndarray) -> float:
    level = mean_of_seen(background)
    if not level > 0:
        raise ScanError("The brain's background is not above zero. Export the unprocessed counts.")
    return level


def _describe_nudge(guidance: Guidance) -> list[str]:
    nudge = "It was nudged by {:g}, {:g}, {:g} mm and {:g}, {:g}, {:g} degrees."
    return [nudge.format(*guidance.nudge)] if guidance.nudge else []


def _describe_grid(volume: Volume) -> str:
    matrix = "{}×{}×{}".format(*volume.voxels.shape)
    return "{} voxels of {:.3g}×{:.3g}×{:.3g} mm".format(matrix, *volume.voxel_mm)
