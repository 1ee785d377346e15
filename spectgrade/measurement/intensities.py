"""Intensities that were altered after reconstruction: undone where that is exact, else named.

A binding ratio is a quotient of counts, so it survives a change of units and nothing else.
"""

from dataclasses import dataclass, field

import numpy as np

from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume
from spectgrade.kernels.intensities import divide_by_peak, find_extremes
from spectgrade.measurement.histogram import Histogram
from spectgrade.measurement.strays import MOST_STRAYS, replace_strays

_LEAST_CLIPPED_ML = 0.1
_AT_TOP = 0.9999
# A floor that holds more of the image than this may have swallowed the head's fading edge.
_WIDE_FLOOR = 0.5

_ADVICE = "Export the unprocessed counts."
SATURATED = (
    "The hottest voxels are saturated (clipped at one value, as by a display window), which lowers "
    f"the ratios. {_ADVICE}"
)


@dataclass
class Intensities:
    voxels: np.ndarray
    notes: list[str] = field(default_factory=list)
    """What was undone."""
    faults: list[str] = field(default_factory=list)
    """What could not be."""
    clipped: bool = False
    """A fault only if it reaches the striatum."""
    darkest: float = 0.0


def restore_intensities(scan: Volume) -> Intensities:
    """Finite values of at most 1, with 0 for no counts and no data."""
    voxels, strays, extremes = replace_strays(scan.voxels)
    found = Intensities(voxels)
    if strays > MOST_STRAYS:
        found.faults.append(f"Many single voxels are far hotter than their neighbours. {_ADVICE}")
    elif strays:
        found.notes.append(f"Stray hot voxels ({strays}) were set to their neighbours' mean.")
    histogram = Histogram.of(found.voxels)
    if len(histogram.levels) > 2:
        _remove_offset(found, histogram)
        if found.notes:
            histogram = Histogram.of(found.voxels)
        _undo_curve(found, histogram)
    if found.voxels is not voxels or not extremes.all_finite:
        found.voxels = np.nan_to_num(found.voxels, posinf=0, neginf=0)
        extremes = find_extremes(found.voxels)
    low, high = extremes.low, extremes.high
    if high == low:
        raise ScanError("The image is empty or constant. Check the reconstruction and the export.")
    if high <= 0 or (len(histogram.levels) > 2 and histogram.balance < 0.25):
        raise ScanError(
            "The values are centred on zero or below it, as after z-scoring or a subtracted "
            f"offset, and their true zero cannot be found. {_ADVICE}"
        )
    # Units are arbitrary, and extreme ones would overflow.
    found.voxels, at_top = divide_by_peak(found.voxels, high, _AT_TOP)
    found.darkest = max(low / high, -1)
    least_clipped = max(4, _LEAST_CLIPPED_ML / (scan.voxel_mm.prod() / 1000))
    found.clipped = at_top >= least_clipped and _is_clipped(found.voxels)
    return found


def _remove_offset(found: Intensities, histogram: Histogram) -> None:
    plateau = histogram.plateau()
    if plateau is None:
        if -1 <= histogram.levels[0] < -0.85 and histogram.balance < 0.25:
            plateau = -1.0  # A map of binding ratios, whose air never quite reaches -1.
        else:
            return
    if plateau == 0:
        return
    rest = histogram.where(histogram.levels != plateau)
    gap = rest.levels[0] - plateau
    if plateau < 0 and gap > rest.percentile(90) > 0 and rest.balance > 0.5:
        found.voxels = np.where(found.voxels == np.float32(plateau), np.float32(0), found.voxels)
        found.notes.append(f"Voxels padded with {plateau:.6g} were taken as not imaged.")
        return
    found.voxels = found.voxels - np.float32(plateau)
    found.notes.append(f"The empty voxels had the value {plateau:.4g}; that offset was removed.")
    if plateau > 0 and plateau == histogram.levels[0] and histogram.share(plateau) > _WIDE_FLOOR:
        found.faults.append(
            f"Much of the image has the value {plateau:.4g}. It was removed as an offset, but may "
            f"be the floor of a display window, which would raise the ratios. {_ADVICE}"
        )


def _undo_curve(found: Intensities, histogram: Histogram) -> None:
    if gamma := histogram.gamma():
        relative = found.voxels / np.float32(histogram.levels[-1])
        found.voxels = np.copysign(abs(relative) ** np.float32(1 / gamma), relative)
        found.notes.append(f"A gamma curve of {gamma:.2f} was undone.")
    elif histogram.is_combed():
        found.faults.append(
            f"The grey levels are unevenly spaced, as after a gamma curve, which distorts the "
            f"ratios. {_ADVICE}"
        )
    elif threshold := histogram.threshold():
        found.faults.append(
            f"The image is thresholded: values under {threshold / histogram.levels[-1]:.0%} of the "
            f"highest were set to zero, or an offset was added inside a mask. Either distorts the "
            f"ratios. {_ADVICE}"
        )


def _is_clipped(voxels: np.ndarray) -> bool:
    """Toward a true peak there are ever fewer voxels. Clipping heaps them up at the top."""
    flat = voxels.ravel("K")
    top = flat[flat > 0.8]
    at_top = top > _AT_TOP
    below = top[~at_top]
    just_below = below >= min(0.98, below.max(initial=0))
    return bool(at_top.sum() > 2 * just_below.sum())
