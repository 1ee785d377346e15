"""Finding the head in a scan: in place if it lies there, and else from its voxels alone."""

from itertools import product
from operator import attrgetter

import numpy as np

from spectgrade.alignment.head_fit import HeadPose, explained_at, fit_head
from spectgrade.alignment.head_image import NO_HEAD, HeadImage
from spectgrade.alignment.templates import Outline, Templates
from spectgrade.errors import ScanError
from spectgrade.kernels.blobs import largest_blob

_CROWN_MM = 90
_VERTEX_TO_CENTRE_MM = 76
_START_TURNS = [*product((-25, 0, 25), (0,), (-24, 0, 24)), (0, -22, 0), (0, 22, 0)]
_STARTS_PURSUED = 2
CONVINCING_FIT = 0.92
"""Of the rough template."""

_cost = attrgetter("cost")


def fit_in_place(image: HeadImage, templates: Templates) -> HeadPose:
    """From where MNI space would have the head, with no search."""
    start = HeadPose.in_place()
    return min((_finish(image, one, start) for one in _outlines(image, templates)), key=_cost)


def find_head(image: HeadImage, templates: Templates) -> HeadPose:
    return min((_search(image, outline) for outline in _outlines(image, templates)), key=_cost)


def _outlines(image: HeadImage, templates: Templates) -> list[Outline]:
    return [templates.head, templates.brain] if image.masked else [templates.head]


def _search(image: HeadImage, outline: Outline) -> HeadPose:
    def pursue(start: HeadPose) -> HeadPose:
        return fit_head(image.rough, outline.rough, start, steps=8, tolerance_mm=4)

    def shortfall(start: HeadPose) -> float:
        return 1 - explained_at(image.rough, outline.rough, start.matrix)

    centres = _centres(image)
    best = pursue(HeadPose.at(centres[0]))
    if best.explained < CONVINCING_FIT or image.open_top:  # A slab fits in many wrong places.
        centre = min(map(HeadPose.at, centres), key=shortfall).centre
        starts = sorted((HeadPose.at(centre, turn) for turn in _START_TURNS), key=shortfall)
        best = min(best, *map(pursue, starts[:_STARTS_PURSUED]), key=_cost)
    return _finish(image, outline, best)


def _finish(image: HeadImage, outline: Outline, start: HeadPose) -> HeadPose:
    return fit_head(image.fine, outline.fine, start, steps=20, tolerance_mm=1)


def _centres(image: HeadImage) -> list[np.ndarray]:
    """Where the head's centre may be, going by its top: the body may be in view below."""
    view = image.rough
    # Every other row and slice is plenty. Every column is kept, so that neither side is favoured.
    affine = view.affine @ np.diag([1, 2, 2, 1])
    head = largest_blob(view.voxels[:, ::2, ::2] > 0.5)
    if not head.any():
        raise ScanError(NO_HEAD)
    points = affine[:3, :3] @ head.nonzero() + affine[:3, 3:]
    top = np.sort(points[2])[-1 - head.sum() // 1000]
    x, y, _ = points[:, points[2] > top - _CROWN_MM].mean(axis=1)
    # A ball's cross-section tells how much of it is missing, but a noisy slab's tells little.
    missing = _VERTEX_TO_CENTRE_MM * (1 - np.sqrt(1 - min(image.top_cut, 0.8)))
    depths = [_VERTEX_TO_CENTRE_MM - missing, *(range(60, -1, -15) if image.open_top else ())]
    return [np.array([x, y, top - depth]) for depth in depths]
