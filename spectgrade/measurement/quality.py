"""Whether an aligned scan can be measured. A refusal raises ScanError; a doubt is a caution.

No check may take low striatal uptake for a fault: a severe scan is not a bad scan. The checks run
from cause to effect, so that the first refusal names the cause.
"""

from functools import cache

import numpy as np

from spectgrade.alignment.aligning import Alignment
from spectgrade.alignment.placement import striatal_distance_mm
from spectgrade.alignment.template import head_template
from spectgrade.geometry.atlas import reference_voxels, striatum
from spectgrade.geometry.mni import flat_indices, values_at
from spectgrade.geometry.shapes import pose_sizes, turn_degrees
from spectgrade.measurement.probes import Probes
from spectgrade.measurement.rules import AtLeast, AtMost, WithinFactor

_HEAD_FIT = AtLeast(
    review=0.7,
    refuse=0.5,
    reason="The image matches a DaTscan head poorly (fit {:.0%}), so alignment may have failed. "
    "Check the organ, the tracer, the orientation and the reconstruction.",
)
_HEAD_SIZE = WithinFactor(
    review=1.297,
    refuse=1.568,
    reason="The head measures {:.0%} of an adult's along one axis. Check the voxel size in the "
    "header.",
)
_UPRIGHT = AtMost(
    review=50,
    refuse=70,
    reason="The head is turned by {:.0f}°. Check the orientation in the header.",
)
_STRIATUM_IN_PLACE = AtMost(
    review=15,
    reason="The striatum was found {:.0f} mm from where the head suggests. Check the alignment.",
)
_STRIATUM_SEEN = AtLeast(
    review=0.995,
    refuse=0.9,
    reason="Only {:.0%} of the striatum has data. Reconstruct or export the whole head.",
)
_REFERENCE_SEEN = AtLeast(
    review=0.75,
    refuse=0.3,
    reason="Only {:.0%} of the reference region has data, which biases the ratios. Reconstruct or "
    "export the whole head.",
)
_STRIATUM_STANDS_OUT = AtLeast(
    review=1.15,
    refuse=0.7,
    reason="The striatum hardly stands out ({:.0%} of the brain's peak elsewhere). That is extreme "
    "loss, another tracer, or a wrong orientation: check which.",
)
_DARK_SURROUND = AtMost(
    review=0.45,
    reason="Even the darkest voxels have {:.0%} of the brain's uptake, which lowers the ratios. "
    "Check the export for an added offset.",
)
_ADULT_SIZE = 0.94


def check_pose(alignment: Alignment) -> tuple[str, ...]:
    pose = alignment.head_pose
    fit = head_template(scalp_optional=True).fit(alignment.smooth.head, pose)
    oddest_size = max(pose_sizes(pose) / _ADULT_SIZE, key=lambda size: abs(np.log(size)))
    return (
        *_HEAD_FIT.apply(fit.explained),
        *_HEAD_SIZE.apply(oddest_size),
        *_UPRIGHT.apply(turn_degrees(pose)),
        *_STRIATUM_IN_PLACE.apply(striatal_distance_mm(alignment.pose, pose)),
    )


def check_coverage(alignment: Alignment, with_gaps: np.ndarray) -> tuple[str, ...]:
    striatum_seen = values_at(alignment.voxels, _striatum_voxels()) != 0
    reference_seen = np.isfinite(values_at(with_gaps, reference_voxels()))
    return (
        *_STRIATUM_SEEN.apply(float(striatum_seen.mean())),
        *_REFERENCE_SEEN.apply(float(reference_seen.mean())),
    )


def check_contrast(alignment: Alignment, probes: Probes, level: float) -> tuple[str, ...]:
    darkest = _percentile(alignment.smooth.scan.voxels, 2) / level
    return (
        *_STRIATUM_STANDS_OUT.apply(probes.striatal_prominence),
        *_DARK_SURROUND.apply(darkest),
    )


def _percentile(values: np.ndarray, percent: float) -> float:
    """The nearest rank, which is found much faster than NumPy's interpolation between two."""
    rank = round((values.size - 1) * percent / 100)
    return float(np.partition(values.ravel("K"), rank)[rank])


@cache
def _striatum_voxels() -> np.ndarray:
    return flat_indices(striatum())
