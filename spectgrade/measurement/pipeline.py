"""The one path from a source to a measured scan."""

from dataclasses import replace

import numpy as np

from spectgrade.alignment.pose import Alignment
from spectgrade.config import Preprocessing
from spectgrade.flags import Code, Flag, ScanError
from spectgrade.geometry.mni import mean_of_seen
from spectgrade.geometry.volume import Volume, reoriented
from spectgrade.measurement.crop import crop_striatum
from spectgrade.measurement.intensities import Intensities, restore_intensities
from spectgrade.measurement.methods import REGIONS
from spectgrade.measurement.quality import (
    QualityMetrics,
    check_contrast,
    check_coverage,
    check_pose,
    check_way_up,
    saturates_striatum,
)
from spectgrade.measurement.ratios import other_ratios
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.raw_scan import Header, RawScan
from spectgrade.readers.sources import read_source

SECONDS_TO_LOAD = 0.025

_LEAST_EXTENT_MM = (110, 130, 60)
_MOST_EXTENT_MM = 2500
_COARSEST_MM = 10


def load(request: Request, method: Preprocessing, *, keep_uptake: bool = True) -> Scan | Refusal:
    """Read, align, check and measure a scan. Whatever goes wrong refuses that scan alone."""
    source = request.source
    header = Header(source.identity) if isinstance(source, ScanFile) else Header()
    try:
        raw = read_source(source, request.convention)
        header = raw.header
        return _measure(request, raw, method, keep_uptake)
    except Exception as error:
        return Refusal.of(source.name, error, header)


def uptake_at(pose: np.ndarray, request: Request, method: Preprocessing) -> np.ndarray:
    """Read a scan again and normalise it at a pose that is known, with no registration."""
    volume, _ = _standardise(read_source(request.source, request.convention).volume)
    regions = REGIONS[method.regions]()
    aligned = regions.resample(volume, pose)
    reference = _reference_uptake(regions.background(aligned, method.reference))
    return aligned.whole() / np.float32(reference)


def unchecked_uptake(request: Request, method: Preprocessing) -> np.ndarray:
    """Align and normalise a scan that was refused, so that a reader can see what went wrong."""
    volume, _ = _standardise(read_source(request.source, request.convention).volume)
    regions = REGIONS[method.regions]()
    alignment = regions.align(volume, request.alignment)
    return regions.resample(volume, alignment.pose).whole() / np.float32(alignment.head_uptake)


def restore_uptake(scan: Scan) -> Scan:
    return replace(scan, kept_uptake=uptake_at(scan.pose, scan.request, scan.method))


def _measure(request: Request, raw: RawScan, method: Preprocessing, keep_uptake: bool) -> Scan:
    volume, intensities = _standardise(raw.volume)
    regions = REGIONS[method.regions]()
    try:
        alignment = regions.align(volume, request.alignment)
        flags = _check_pose(alignment, request)
        aligned = regions.resample(volume, alignment.pose)
        background = regions.background(aligned, method.reference)
        flags += check_coverage(aligned, background)
        reference = _reference_uptake(background)
        metrics = QualityMetrics.take(alignment, aligned, reference)
        flags += check_contrast(metrics, intensities.darkest / reference)
    except ScanError as error:
        if not intensities.faults:
            raise
        raise ScanError(*intensities.faults) from error
    faults = intensities.faults
    if intensities.clipped and saturates_striatum(aligned):
        faults = [*faults, Code.SATURATED()]
    if faults:  # They upset the other checks, whose reasons would then mislead.
        flags = ()
    means = regions.means(aligned, alignment.shifts, reference)
    return Scan(
        request=request,
        method=method,
        header=replace(raw.header, sides_known=False) if alignment.turned_over else raw.header,
        grid=_describe_grid(raw.volume),
        pose=alignment.pose,
        moved=alignment.moved,
        flags=(*raw.flags, *faults, *check_way_up(alignment), *flags),
        notes=(*intensities.notes, *_describe_nudge(request)),
        quality=metrics.of_the_camera
        | {"counts": raw.header.technique.counts or _total(raw.volume)},
        shifts=alignment.shifts,
        sbr={name: mean - 1 for name, mean in means.items()},
        other_sbr=other_ratios(aligned, alignment.pose, means, reference),
        crop=crop_striatum(aligned, reference, method),
        kept_uptake=aligned.whole() / np.float32(reference) if keep_uptake else None,
    )


def _total(volume: Volume) -> float:
    """Add up the voxels, which gives the counts only where the reconstruction keeps them."""
    with np.errstate(all="ignore"):
        total = float(volume.voxels.sum(dtype=np.float32))
        return total if np.isfinite(total) else float(np.nansum(volume.voxels, dtype=float))


def _reference_uptake(background: np.ndarray) -> float:
    reference = mean_of_seen(background)
    if not reference > 0:
        raise ScanError(Code.NO_BACKGROUND())
    return reference


def _check_pose(alignment: Alignment, request: Request) -> tuple[Flag, ...]:
    try:
        return check_pose(alignment, request.alignment)
    except ScanError:
        if not request.moved_by:
            raise
        return (Code.PLACED_BY_HAND(),)


def _describe_nudge(request: Request) -> list[str]:
    if not (nudge := request.alignment.nudge):
        return []
    by_hand = [f"{request.moved_by} set its alignment by hand."] if request.moved_by else []
    return [
        *by_hand,
        "It was nudged by {:g}, {:g}, {:g} mm and {:g}, {:g}, {:g} degrees.".format(*nudge),
    ]


def _describe_grid(volume: Volume) -> str:
    matrix = "{}×{}×{}".format(*volume.voxels.shape)
    return "{} voxels of {:.3g}×{:.3g}×{:.3g} mm".format(matrix, *volume.voxel_mm)


def _standardise(scan: Volume) -> tuple[Volume, Intensities]:
    """Check the field of view, reorient to RAS, and restore the intensities."""
    scan = reoriented(scan)
    extent = scan.voxel_mm * scan.voxels.shape
    too_small = (extent < _LEAST_EXTENT_MM).any()
    if too_small or extent.max() > _MOST_EXTENT_MM or scan.voxel_mm.max() > _COARSEST_MM:
        raise ScanError(Code.FIELD_OF_VIEW(extent=extent.tolist(), voxel=scan.voxel_mm.tolist()))
    intensities = restore_intensities(scan)
    return Volume(intensities.voxels, scan.affine), intensities
