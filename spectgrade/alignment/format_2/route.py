"""The alignment of the `following` regions. Every scan takes the same steps, wherever it lies."""

from dataclasses import replace

import numpy as np

from spectgrade.alignment.format_2.head_fit import HeadPose
from spectgrade.alignment.format_2.head_image import HeadImage
from spectgrade.alignment.format_2.head_search import find_head, is_convincing
from spectgrade.alignment.format_2.striatum_fit import fit_striata
from spectgrade.alignment.format_2.templates import outline_template
from spectgrade.alignment.record import Alignment, Guidance, striatal_distance_mm
from spectgrade.geometry.mni import claims_mni
from spectgrade.geometry.volume import Volume, upside_down

# In a head's `cost`. A slab looks much the same either way up, and is then left as it is.
_UPSIDE_DOWN_MARGIN = 0.1
_IN_PLACE_MM = 5


def align(scan: Volume, guidance: Guidance) -> Alignment:
    found = _as_given(scan) if guidance.as_given else find_alignment(scan)
    if not (guidance.nudge or guidance.as_given):
        return found
    pose, view = guidance.nudged(found.pose), found.smooth
    drift_mm = striatal_distance_mm(fit_striata(view, pose)[0], pose) if guidance.as_given else 0
    return replace(
        found,
        pose=pose,
        head_pose=pose if guidance.as_given else found.head_pose,
        shifts=fit_striata(view, pose, locked=True)[1],
        drift_mm=drift_mm,
    )


def find_alignment(scan: Volume) -> Alignment:
    image = HeadImage.of(scan)
    head = find_head(image)
    if not is_convincing(head, image):
        flipped = HeadImage.of(upside_down(scan))
        other = find_head(flipped)
        if other.cost < head.cost - _UPSIDE_DOWN_MARGIN:
            return _refine(flipped, other).of_the_flipped_scan()
    found = _refine(image, head)
    in_place = claims_mni(scan) and striatal_distance_mm(found.pose, np.eye(4)) < _IN_PLACE_MM
    return replace(found, moved=not in_place)


def _refine(image: HeadImage, head: HeadPose) -> Alignment:
    pose, shifts = fit_striata(image.smooth.striatum, head.matrix)
    fit = _head_fit(image, head.matrix)
    view, level = image.smooth.striatum, image.smooth.level
    return Alignment(pose, head.matrix, True, view, level, fit, shifts, image.open_top)


def _as_given(scan: Volume) -> Alignment:
    image = HeadImage.of(scan)
    view, level = image.smooth.striatum, image.smooth.level
    return Alignment(np.eye(4), np.eye(4), False, view, level, _head_fit(image, np.eye(4)))


def _head_fit(image: HeadImage, pose: np.ndarray) -> float:
    """On the smoothest copy, so that a noisy scan is not taken for a misshapen head."""
    return outline_template(scalp_optional=True).fit(image.smooth.rough, pose).explained
