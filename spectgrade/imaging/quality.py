"""Whether an aligned scan can be measured. A refusal raises ScanError; a doubt is a caution.

No check may take low striatal uptake for a fault: a severe scan is not a bad scan.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from spectgrade.errors import ScanError
from spectgrade.imaging.alignment import Alignment
from spectgrade.imaging.placement import striatal_distance_mm
from spectgrade.imaging.regions import reference_region, reference_voxels, striatum
from spectgrade.imaging.shapes import pose_sizes, turn_degrees
from spectgrade.imaging.template import STRIATAL_ZONE, head_template
from spectgrade.imaging.volume import (
    mean_of_seen,
    mni_coordinates,
    sample_points,
    values_at,
    voxels_in,
)


@dataclass(frozen=True)
class _Rule:
    """Under `review`, the measure earns a caution; under `refuse`, a refusal."""

    review: float
    refuse: float
    reason: str

    def apply(self, measure: float, shown: float | None = None) -> tuple[str, ...]:
        reason = self.reason.format(measure if shown is None else shown)
        if not measure >= self.refuse:
            raise ScanError(reason)
        return () if measure >= self.review else (reason,)


_HEAD_FIT = _Rule(
    0.7,
    0.5,
    "The image matches a DaTscan head poorly (fit {:.0%}), so alignment may have failed. Check the "
    "organ, the tracer, the orientation and the reconstruction.",
)
_HEAD_SIZE = _Rule(
    -0.26,
    -0.45,
    "The head measures {:.0%} of an adult's along one axis. Check the voxel size in the header.",
)
_UPRIGHT = _Rule(-50, -70, "The head is turned by {:.0f}°. Check the orientation in the header.")
_STRIATUM_IN_PLACE = _Rule(
    -15,
    -np.inf,
    "The striatum was found {:.0f} mm from where the head suggests. Check the alignment.",
)
_STRIATUM_SEEN = _Rule(
    0.995, 0.9, "Only {:.0%} of the striatum has data. Reconstruct or export the whole head."
)
_REFERENCE_SEEN = _Rule(
    0.75,
    0.3,
    "Only {:.0%} of the reference region has data, which biases the ratios. Reconstruct or export "
    "the whole head.",
)
_STRIATUM_STANDS_OUT = _Rule(
    1.15,
    0.7,
    "The striatum hardly stands out ({:.0%} of the brain's peak elsewhere). That is extreme loss, "
    "another tracer, or a wrong orientation: check which.",
)
_DARK_SURROUND = _Rule(
    -0.45,
    -np.inf,
    "Even the darkest voxels have {:.0%} of the brain's uptake, which lowers the ratios. Check the "
    "export for an added offset.",
)
_ADULT_SIZE = 0.94


@dataclass(frozen=True)
class Inspection:
    ratios: np.ndarray
    """The scan divided by its non-specific uptake, with NaN where it has no data."""
    cautions: tuple[str, ...]
    technique: dict[str, float]
    """Traits of the camera and reconstruction, to compare with a model's training scans."""


def inspect(alignment: Alignment) -> Inspection:
    """The checks run from cause to effect, so that the first refusal names the cause."""
    voxels, pose, views = alignment.voxels, alignment.pose, alignment.views
    head_pose = alignment.head_pose
    cautions = _HEAD_FIT.apply(
        head_template(scalp_optional=True).fit(views.head, head_pose).explained
    )
    cautions += _check_pose(head_pose)
    apart = striatal_distance_mm(pose, head_pose)
    cautions += _STRIATUM_IN_PLACE.apply(-apart, apart)
    cautions += _STRIATUM_SEEN.apply(np.mean(values_at(voxels, _striatum_voxels()) != 0).item())
    voxels = _with_gaps_marked(voxels)
    background = values_at(voxels, reference_voxels())
    cautions += _REFERENCE_SEEN.apply(np.isfinite(background).mean().item())
    reference = mean_of_seen(background)
    if not reference > 0:
        raise ScanError("The brain's background is not above zero. Export the unprocessed counts.")
    ratios = voxels / np.float32(reference)

    probes = _probes()
    smooth = sample_points(views.striatum, pose, probes.points) * (views.level / reference)
    peak, elsewhere = np.nanmax(smooth[probes.striata]), smooth[probes.elsewhere]
    cautions += _STRIATUM_STANDS_OUT.apply(peak / np.nanpercentile(elsewhere, 99.5))
    darkest = float(_percentile(views.scan.voxels, 2) / reference)
    cautions += _DARK_SURROUND.apply(-darkest, darkest)
    raw = values_at(ratios, probes.voxels)
    technique = {
        "noise": float(np.nanstd((raw - smooth)[probes.shell])),
        "core": mean_of_seen(raw[probes.core]),
    }
    return Inspection(ratios, cautions, technique)


def _percentile(values: np.ndarray, percent: float) -> float:
    """The nearest rank, which is found much faster than NumPy's interpolation between two."""
    rank = round((values.size - 1) * percent / 100)
    return np.partition(values.ravel("K"), rank)[rank]


def _check_pose(pose: np.ndarray) -> tuple[str, ...]:
    oddest = max(pose_sizes(pose) / _ADULT_SIZE, key=lambda size: abs(np.log(size)))
    turn = turn_degrees(pose)
    return _HEAD_SIZE.apply(-abs(np.log(oddest)), oddest) + _UPRIGHT.apply(-turn, turn)


def _with_gaps_marked(voxels: np.ndarray) -> np.ndarray:
    """Broad stretches of zeros were not imaged. Lone zeros are just low counts."""
    if values_at(voxels, _needed()).all():
        return voxels
    gaps = ndimage.grey_opening(voxels == 0, size=3, mode="nearest")
    return np.asfortranarray(np.where(gaps, np.nan, voxels))


@cache
def _near_striatum() -> np.ndarray:
    x, y, z = mni_coordinates()
    return STRIATAL_ZONE.contains(np.stack([abs(x), y, z]))


@cache
def _needed() -> np.ndarray:
    return voxels_in(reference_region() | _near_striatum())


@cache
def _striatum_voxels() -> np.ndarray:
    return voxels_in(striatum())


class _Probes:
    """Every other voxel along each axis, which at SPECT's resolution is plenty, by region."""

    def __init__(self) -> None:
        x, y, z = mni_coordinates()
        # The brain's core, behind the thalami, is where attenuation shows most.
        core = (abs(x) <= 30) & (y >= -60) & (y <= -32) & (z >= -8) & (z <= 40)
        sparse = np.zeros_like(core)
        sparse[1::2, 1::2, 1::2] = True
        self.voxels = voxels_in(sparse & (striatum() | reference_region() | core))
        self.points = np.array([values_at(axis, self.voxels) for axis in (x, y, z)], float)
        self.striata, self.shell, self.core, near = (
            values_at(mask, self.voxels)
            for mask in (striatum(), reference_region(), core, _near_striatum())
        )
        self.elsewhere = (self.shell | self.core) & ~near


_probes = cache(_Probes)
