"""Whether an aligned scan can be measured. A refusal raises ScanError; a doubt is a caution.

No check may take low striatal uptake for a fault: a severe scan is not a bad scan. The checks run
from cause to effect, so that the first refusal names the cause.
"""

from functools import cache

import numpy as np

from spectgrade.alignment.aligned_volume import AlignedVolume
from spectgrade.alignment.record import Alignment, Guidance, striatal_distance_mm
from spectgrade.errors import ScanError
from spectgrade.geometry.atlas import striatum
from spectgrade.geometry.mni import Region
from spectgrade.geometry.shapes import FLIP_Z, pose_sizes, turn_degrees
from spectgrade.measurement.probes import Probes
from spectgrade.measurement.rules import AtLeast, AtMost, WithinFactor

CUT_OFF = "The image is cut off"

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
    reason=f"{CUT_OFF}: only {{:.0%}} of the striatum has data. Reconstruct or export the "
    "whole head.",
)
_REFERENCE_SEEN = AtLeast(
    review=0.75,
    refuse=0.3,
    reason=f"{CUT_OFF} or masked: only {{:.0%}} of the reference region has data, which "
    "biases the ratios. Reconstruct or export the whole head.",
)
_STRIATUM_STANDS_OUT = AtLeast(
    review=1.15,
    refuse=0.7,
    reason="The striatum hardly stands out ({:.0%} of the brain's peak elsewhere). That is extreme "
    "loss, another tracer, or a wrong orientation: check which.",
)
_IN_GIVEN_PLACE = AtMost(
    review=6,
    reason="The striatum seems to lie {:.0f} mm from where the file's MNI space has it. Nudge it, "
    "or use --alignment auto.",
)
_AIR_NOT_BRIGHT = AtMost(
    review=0.2,
    reason="Even the darkest air around the head has {:.0%} of the brain's uptake, as after an "
    "added offset or a gamma curve, which lowers the ratios. Export the unprocessed counts.",
)
_HAS_DARK_VOXELS = AtMost(
    review=0.06,
    reason="Even the darkest voxels have {:.0%} of the brain's uptake, as after an added offset or "
    "a gamma curve, which lowers the ratios. Export the unprocessed counts.",
)
_AIR_NOT_NEGATIVE = AtLeast(
    review=-0.1,
    reason="The air around the head has {:.0%} of the brain's uptake, as after a subtracted "
    "offset, which raises the ratios. Export the unprocessed counts.",
)
_LACKS_TOP = (
    f"{CUT_OFF}: it lacks the top of the head, and what is left cannot be aligned. "
    "Reconstruct or export the whole head."
)
_NOT_IN_MNI = (
    "The scan does not lie in MNI space, which --alignment as-given takes for granted. "
    "Use --alignment auto."
)
_TURNED_OVER = (
    "The volume was stored upside down, and has been turned over. Left and right may be swapped: "
    "check the sides against the original DICOM, or grade that instead."
)
_WAY_UP_IN_DOUBT = (
    "Too little of the head shows which way is up, so it was left as stored. Check that the vertex "
    "is at the top, and the sides against the original DICOM."
)
_ADULT_SIZE = 0.94


def check_pose(alignment: Alignment, guidance: Guidance) -> tuple[str, ...]:
    pose = FLIP_Z @ alignment.head_pose if alignment.turned_over else alignment.head_pose
    oddest_size = max(pose_sizes(pose) / _ADULT_SIZE, key=lambda size: abs(np.log(size)))
    try:
        return (
            *_HEAD_FIT.apply(alignment.head_fit),
            *_HEAD_SIZE.apply(oddest_size),
            *_UPRIGHT.apply(turn_degrees(pose)),
            *_STRIATUM_IN_PLACE.apply(striatal_distance_mm(alignment.pose, alignment.head_pose)),
            *_IN_GIVEN_PLACE.apply(alignment.drift_mm),
        )
    except ScanError as error:
        if guidance.as_given:
            raise ScanError(_NOT_IN_MNI) from error
        if alignment.open_top:
            raise ScanError(f"{_LACKS_TOP} If it is whole: {error}") from error
        raise


def check_way_up(alignment: Alignment) -> tuple[str, ...]:
    if alignment.turned_over:
        return (_TURNED_OVER,)
    return (_WAY_UP_IN_DOUBT,) if alignment.may_be_upside_down else ()


def check_coverage(aligned: AlignedVolume, background: np.ndarray) -> tuple[str, ...]:
    striatum_seen = np.isfinite(aligned.at(_striatum_voxels()))
    return (
        *_STRIATUM_SEEN.apply(float(striatum_seen.mean())),
        *_REFERENCE_SEEN.apply(float(np.isfinite(background).mean())),
    )


def check_contrast(probes: Probes, darkest: float) -> tuple[str, ...]:
    cautions = _STRIATUM_STANDS_OUT.apply(probes.striatal_prominence)
    if np.isfinite(probes.air_level(50)):
        cautions += _AIR_NOT_BRIGHT.apply(probes.air_level(10)) or _HAS_DARK_VOXELS.apply(darkest)
        cautions += _AIR_NOT_NEGATIVE.apply(probes.air_level(50))
    return cautions


def saturates_striatum(aligned: AlignedVolume) -> bool:
    """For a scan that is clipped at its largest value, 1. Clipped salivary glands do no harm."""
    return bool((aligned.at(_striatum_voxels()) > 0.97).any())


@cache
def _striatum_voxels() -> Region:
    return Region.of(striatum())
