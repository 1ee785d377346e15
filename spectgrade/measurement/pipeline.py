"""The one path from a source to a measured scan."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spectgrade.alignment.aligning import align, on_mni_grid, standardise
from spectgrade.config import Preprocessing
from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.measurement.crop import crop_striatum
from spectgrade.measurement.methods import REGIONS
from spectgrade.measurement.normalisation import mark_gaps, reference_level
from spectgrade.measurement.probes import Probes
from spectgrade.measurement.quality import check_contrast, check_coverage, check_pose
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.record import Identity, RawScan
from spectgrade.readers.sources import read_source
from spectgrade.tasks import Progress, map_in_processes, map_in_threads

log = logging.getLogger(__name__)


def load(request: Request, method: Preprocessing, *, keep_uptake: bool = True) -> Scan | Refusal:
    """Whatever goes wrong inside a scan refuses that scan alone."""
    source = request.source
    identity = source.identity if isinstance(source, ScanFile) else Identity()
    try:
        raw = read_source(source, request.convention)
        identity = raw.header.identity
        scan = _measure(request, raw, method)
    except Exception as error:
        return Refusal(source.name, explain_failure(error), identity)
    return scan if keep_uptake else replace(scan, kept_uptake=None)


def load_all(
    requests: Sequence[Request],
    method: Preprocessing,
    stage: str,
    progress: Progress,
    *,
    keep_uptake: bool = False,
) -> Iterator[Scan | Refusal]:
    # Whole volumes would cost more to send between processes than these gain.
    run = map_in_threads if keep_uptake else map_in_processes
    return run(partial(load, method=method, keep_uptake=keep_uptake), requests, stage, progress)


def uptake_at(pose: np.ndarray, request: Request, method: Preprocessing) -> np.ndarray:
    """The normalised scan, read again and laid at a pose that is known, with no registration."""
    volume = standardise(read_source(request.source, request.convention).volume)
    voxels = mark_gaps(on_mni_grid(volume, pose))
    return voxels / np.float32(reference_level(voxels, method.reference))


def restore_uptake(scan: Scan) -> Scan:
    return replace(scan, kept_uptake=uptake_at(scan.pose, scan.request, scan.method))


def explain_failure(error: Exception) -> str:
    if isinstance(error, ScanError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The image does not fit in memory. Free some, or export a coarser matrix."
    log.debug("A scan failed unexpectedly.", exc_info=error)
    return (
        f"spectgrade failed on this scan ({type(error).__name__}: {str(error)[:200]}). "
        "Export it in another format, and report this as a fault."
    )


def _measure(request: Request, raw: RawScan, method: Preprocessing) -> Scan:
    alignment = align(standardise(raw.volume))
    cautions = raw.cautions + check_pose(alignment)
    voxels = mark_gaps(alignment.voxels)
    cautions += check_coverage(alignment, voxels)
    level = reference_level(voxels, method.reference)
    uptake = voxels / np.float32(level)
    probes = Probes.take(alignment, uptake, level)
    cautions += check_contrast(alignment, probes, level)
    return Scan(
        request=request,
        method=method,
        header=raw.header,
        grid=_describe_grid(raw.volume),
        pose=alignment.pose,
        moved=alignment.moved,
        cautions=cautions,
        technique=probes.technique,
        sbr=REGIONS[method.regions](uptake),
        crop=crop_striatum(uptake, method),
        kept_uptake=uptake,
    )


def _describe_grid(volume: Volume) -> str:
    matrix = "{}×{}×{}".format(*volume.voxels.shape)
    return "{} voxels of {:.3g}×{:.3g}×{:.3g} mm".format(matrix, *volume.voxel_mm)
