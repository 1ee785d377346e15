"""The alignment of the `mean-head` method: first the head, then its way up, then the striata."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spectgrade.alignment.head_fit import (
    CONVINCING_FIT,
    HeadPose,
    explained_at,
    find_head,
    fit_in_place,
    misfit,
)
from spectgrade.alignment.head_image import HeadImage
from spectgrade.alignment.pose import Alignment, AlignmentOptions, striatal_distance_mm
from spectgrade.alignment.striatum_fit import fit_striata
from spectgrade.alignment.templates import Templates, mean_head_templates
from spectgrade.geometry.mni import claims_mni
from spectgrade.geometry.volume import Volume, upside_down

# By how much the cost must fall for a scan to leave the MNI space that it came in, and for it to be
# turned over, which may swap its sides. A scan on the MNI grid must meet both.
_SEARCH_MARGIN = 0.15
_UPSIDE_DOWN_MARGIN = 0.3
# The striatum seldom lies further than this from where a well-fitted head has it.
_USUAL_DRIFT_MM = 9
_IN_PLACE_MM = 5
# A scan that was found where its header has it needs less of a fit to be believed.
_IN_PLACE_FIT = 0.85


@dataclass(frozen=True)
class _Candidate:
    alignment: Alignment
    cost: float
    """The lower, the more believable, going by both the head and the striata."""
    drift: float
    """How far the striatum lies from where the head has it, as a share of the usual most."""

    def fits(self, least: float) -> bool:
        return self.alignment.head_fit >= least and self.drift < 1


def align(scan: Volume, options: AlignmentOptions, templates: Templates | None = None) -> Alignment:
    templates = templates or mean_head_templates()
    found = _as_given(scan, templates) if options.as_given else _find(scan, templates)
    if not (options.nudge or options.as_given):
        return found
    pose = options.nudged(found.pose)
    shifts = fit_striata(found.smooth, templates, pose, locked=True).shifts
    if not options.as_given:
        return replace(found, pose=pose, shifts=shifts)
    drift_mm = striatal_distance_mm(fit_striata(found.smooth, templates, pose).pose, pose)
    return replace(found, pose=pose, head_pose=pose, shifts=shifts, drift_mm=drift_mm)


def _find(scan: Volume, templates: Templates) -> Alignment:
    image, on_mni_grid = HeadImage.of(scan), claims_mni(scan)
    best = _candidate(image, templates, fit_in_place if on_mni_grid else find_head)
    margin = _SEARCH_MARGIN if on_mni_grid else 0

    def is_in_place(found: Alignment) -> bool:
        return on_mni_grid and striatal_distance_mm(found.pose, np.eye(4)) < _IN_PLACE_MM

    if is_in_place(best.alignment) and best.fits(_IN_PLACE_FIT):
        return replace(best.alignment, moved=False)
    if on_mni_grid and not best.fits(CONVINCING_FIT):
        searched = _candidate(image, templates, find_head)
        best = searched if searched.cost < best.cost - margin else best
    found = replace(best.alignment, moved=not is_in_place(best.alignment))
    if best.fits(CONVINCING_FIT) and not image.open_top:  # An open top may be a neck.
        return found
    flipped = _candidate(HeadImage.of(upside_down(scan)), templates, find_head)
    if flipped.cost < best.cost - margin - _UPSIDE_DOWN_MARGIN:
        return flipped.alignment.of_the_flipped_scan()
    return replace(found, may_be_upside_down=flipped.cost < best.cost - margin)


def _candidate(
    image: HeadImage, templates: Templates, place: Callable[[HeadImage, Templates], HeadPose]
) -> _Candidate:
    head = place(image, templates)
    striata = fit_striata(image.striatum, templates, head.matrix)
    fit = _head_fit(image, templates, head.matrix)
    drift = striatal_distance_mm(striata.pose, head.matrix) / _USUAL_DRIFT_MM
    alignment = Alignment(
        pose=striata.pose,
        head_pose=head.matrix,
        moved=True,
        smooth=image.striatum,
        head_uptake=image.head_uptake,
        head_fit=fit,
        shifts=striata.shifts,
        open_top=image.open_top,
    )
    cost = head.cost + misfit(striata.explained) + 0.1 * min(drift, 2) ** 2
    return _Candidate(alignment, cost, drift)


def _as_given(scan: Volume, templates: Templates) -> Alignment:
    image, pose = HeadImage.of(scan), np.eye(4)
    fit = _head_fit(image, templates, pose)
    return Alignment(pose, pose, False, image.striatum, image.head_uptake, fit)


def _head_fit(image: HeadImage, templates: Templates, pose: np.ndarray) -> float:
    """Rate the head's fit on the smoothest copy, where noise does not pass for a misshape."""
    fit = explained_at(image.rough, templates.head.rough, pose)
    if fit >= CONVINCING_FIT:
        return fit
    return max(fit, explained_at(image.rough, templates.brain.rough, pose))
