"""Finding the head in a scan, from its voxels alone: the header's origin is never used."""

from itertools import product

import numpy as np
from scipy import ndimage

from spectgrade.alignment.format_2.head_fit import HeadPose, fit_head
from spectgrade.alignment.format_2.head_image import HeadImage
from spectgrade.alignment.format_2.templates import (
    brain_template,
    outline_template,
    rough_head_template,
)
from spectgrade.alignment.format_2.weighted_parts import Template
from spectgrade.errors import ScanError

_CROWN_MM = 90
_VERTEX_TO_CENTRE_MM = 76
_START_TURNS = [*product((-25, 0, 25), (0,), (-24, 0, 24)), (0, -22, 0), (0, 22, 0)]
_STARTS_PURSUED = 2
_CONVINCING_FIT = 0.94


def find_head(image: HeadImage) -> HeadPose:
    outlines = [(rough_head_template(), outline_template())]
    if image.masked:
        outlines.append((brain_template(rough=True), brain_template()))
    poses = [_search(image, *outline) for outline in outlines]
    return min(poses, key=lambda pose: pose.cost)


def is_convincing(pose: HeadPose, image: HeadImage) -> bool:
    """A slab fits well in many wrong places."""
    return pose.explained >= _CONVINCING_FIT and not image.open_top


def _search(image: HeadImage, rough: Template, fine: Template) -> HeadPose:
    view = image.smooth.rough
    centres = _centres(image)
    best = fit_head(view, rough, HeadPose.at(centres[0]), steps=8, tolerance_mm=2)
    if not is_convincing(best, image):
        starts = [HeadPose.at(centre, turn) for centre in centres for turn in _START_TURNS]
        starts.sort(key=lambda start: -rough.fit(view, start.matrix).explained)
        for start in starts[:_STARTS_PURSUED]:
            other = fit_head(view, rough, start, steps=8, tolerance_mm=2)
            best = min(best, other, key=lambda pose: pose.cost)
    return fit_head(image.smooth.head, fine, best, steps=20, tolerance_mm=0.25)


def _centres(image: HeadImage) -> list[np.ndarray]:
    """Where the head's centre may be, going by its top: the body may be in view below."""
    view = image.smooth.rough
    # Every other row and slice is plenty. Every column is kept, so that neither side is favoured.
    affine = view.affine @ np.diag([1, 2, 2, 1])
    blobs, count = ndimage.label(view.voxels[:, ::2, ::2] > 0.5)
    if not count:
        raise ScanError("There is no head in the image. Check that this is the brain's volume.")
    head = blobs == np.bincount(blobs.ravel())[1:].argmax() + 1
    points = affine[:3, :3] @ head.nonzero() + affine[:3, 3:]
    top = np.percentile(points[2], 99.9)
    x, y, _ = points[:, points[2] > top - _CROWN_MM].mean(axis=1)
    # A ball's cross-section tells how much of it is missing, but a noisy slab's tells little.
    missing = _VERTEX_TO_CENTRE_MM * (1 - np.sqrt(1 - min(image.top_cut, 0.8)))
    depths = [_VERTEX_TO_CENTRE_MM - missing, *(range(60, -1, -15) if image.open_top else ())]
    return [np.array([x, y, top - depth]) for depth in depths]
