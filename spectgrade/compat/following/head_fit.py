"""Finding the head from a scan's voxels alone, and fitting its place, its tilt and its sizes."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spectgrade.alignment.head_image import without_fading_slices
from spectgrade.compat.following.least_squares import LEAST_NOISE, Template, fit_step
from spectgrade.compat.following.sampling import SmoothedScan, sample_points, smoothed
from spectgrade.compat.following.templates import (
    HEAD_CENTRE,
    brain_template,
    outline_template,
    rough_head_template,
)
from spectgrade.flags import Code, ScanError
from spectgrade.geometry.shapes import Triple, pose_matrix
from spectgrade.geometry.volume import Volume, filtered
from spectgrade.kernels.least_squares import Prior

_WORKING_MM = 4
# A true outline fades. Uptake of this share of the head's, right beside nothing, is a cut.
_CUT_UPTAKE = 0.3
# How many voxels inside to look for it, at the bottom and at the top. A cut fades too once the scan
# has been turned and resampled, and at the bottom there is no true outline to mistake for one.
_CUT_DEPTHS = (3, 1)
_MASKED_EDGE_UPTAKE = 0.25

# Between the MNI head, which normalised scans have, and the smaller one of most people.
USUAL_SIZE = 0.96
_SIZE_SD = 0.06
_SHAPE_SD = 0.025
_TURN_SD = np.radians(20)
_POINTS_PER_BLOB = 15
# How far a unit of each motion moves a point of the outline, in mm.
_REACH_MM = np.repeat([1, 80, 80], 3)
_LONGEST_STEP_MM = 12

_CROWN_MM = 90
_VERTEX_TO_CENTRE_MM = 76
_START_TURNS = [*product((-25, 0, 25), (0,), (-24, 0, 24)), (0, -22, 0), (0, 22, 0)]
_STARTS_PURSUED = 2
_CONVINCING_FIT = 0.94


@dataclass(frozen=True)
class HeadImage:
    smooth: SmoothedScan
    masked: bool
    """Whether its sides end abruptly too, as they do after masking."""
    top_cut: float
    """The area where the top of the head is cut, as a share of the largest slice's."""

    @classmethod
    def of(cls, scan: Volume) -> "HeadImage":
        small = without_fading_slices(_shrunk(scan))
        head_uptake = _head_uptake(small)
        voxels = small.voxels / np.float32(head_uptake)
        masked = _edge_uptake(voxels) > _MASKED_EDGE_UPTAKE
        filled, beyond, top = _continued_past_cuts(voxels)
        if masked:
            filled, beyond, top = voxels, np.zeros_like(beyond), voxels[..., -1]
        largest_slice = (voxels > _CUT_UPTAKE).sum(axis=(0, 1)).max()
        smooth = SmoothedScan(
            Volume(filled * head_uptake, small.affine), head_uptake, unseen=beyond
        )
        return cls(smooth, masked, float((top > _CUT_UPTAKE).sum() / largest_slice))

    @property
    def open_top(self) -> bool:
        """Whether the scan ends well below the vertex."""
        return self.top_cut > 0.6


def _shrunk(scan: Volume) -> Volume:
    """Shrink a scan about its own centre, so that a mirrored scan gives the mirrored copy."""
    steps = np.where(scan.voxel_mm < 0.85 * _WORKING_MM, _WORKING_MM / scan.voxel_mm, 1)
    kernels = [_tent(*axis) for axis in zip(scan.voxels.shape, steps.round(4), strict=True)]
    # Transposed, since a volume is laid out with x running fastest.
    voxels = filtered(scan.voxels.T, kernels[::-1]).T
    start = (np.subtract(scan.voxels.shape, 1) - steps * np.subtract(voxels.shape, 1)) / 2
    return Volume(np.ascontiguousarray(voxels), scan.affine @ pose_matrix(start, stretch=steps))


@lru_cache(64)
def _tent(size: int, step: float) -> np.ndarray:
    old, new = (np.arange(count) - (count - 1) / 2 for count in (size, int((size - 1) / step) + 1))
    weights = (1 - abs(old[:, None] / step - new)).clip(0)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _head_uptake(scan: Volume) -> float:
    """Find the uptake that the hottest half litre exceeds: more than glands and striata fill."""
    values = smoothed(scan, 16).voxels.ravel()
    rank = -min(int(5e5 / scan.voxel_mm.prod()), values.size // 2) - 1
    head_uptake = float(np.partition(values, rank)[rank])
    if not head_uptake > 0:
        raise ScanError(Code.NO_HEAD())
    return head_uptake


def _edge_uptake(voxels: np.ndarray) -> float:
    """Measure the usual uptake just inside the last voxels with data, across the head."""
    lines = voxels.reshape(len(voxels), -1).T
    lines = lines[(lines > 0.5).sum(axis=1) >= 10]
    if not len(lines):
        return 0.0
    both_ways = np.vstack([lines, lines[:, ::-1]])
    return float(np.percentile(_inside_first(both_ways)[1], 25))


def _inside_first(lines: np.ndarray, depth: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Find the index and value of a voxel just past the first with data, on the last axis."""
    index = ((lines != 0).argmax(axis=-1) + depth).clip(max=lines.shape[-1] - 1)
    return index, np.take_along_axis(lines, index[..., None], -1)[..., 0]


def _continued_past_cuts(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Repeat each cut column's end. Return the volume, the filled voxels and the top ends."""
    beyond = np.zeros(voxels.shape, bool)
    for depth in _CUT_DEPTHS:
        index, ends = _inside_first(voxels, depth)
        padded = (ends > _CUT_UPTAKE) & (voxels[..., 0] == 0)
        past = padded[..., None] & (np.arange(voxels.shape[-1]) < index[..., None])
        voxels = np.where(past, ends[..., None], voxels)[..., ::-1]
        beyond = (beyond | past)[..., ::-1]
    return voxels, beyond, ends


@dataclass(frozen=True)
class HeadPose:
    centre: np.ndarray
    rotation: Rotation
    log_sizes: np.ndarray
    explained: float = 0.0

    @classmethod
    def at(cls, centre: np.ndarray, degrees: Triple = (0, 0, 0)) -> "HeadPose":
        turn = Rotation.from_euler("xyz", degrees, degrees=True)
        return cls(centre, turn, np.full(3, np.log(USUAL_SIZE)))

    @cached_property
    def matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3] = self.rotation.as_matrix() * np.exp(self.log_sizes)
        matrix[:3, 3] = self.centre - matrix[:3, :3] @ HEAD_CENTRE
        return matrix

    @cached_property
    def prior(self) -> Prior:
        pull = [0, 0, 0, *-self.rotation.as_rotvec(), *(np.log(USUAL_SIZE) - self.log_sizes)]
        return Prior(_precision(), np.array(pull), _POINTS_PER_BLOB, LEAST_NOISE)

    @property
    def cost(self) -> float:
        """The lower, the more believable, going by both the misfit and how odd the pose is."""
        oddness = self.prior.pull @ _precision() @ self.prior.pull
        return float(np.log(1.02 - self.explained) + 0.02 * oddness)

    def moved(self, parameters: np.ndarray) -> "HeadPose":
        shift, turn, growth = np.split(parameters, 3)
        return HeadPose(
            self.centre + self.matrix[:3, :3] @ shift,
            self.rotation * Rotation.from_rotvec(turn),
            self.log_sizes + growth,
            self.explained,
        )


def fit_head(
    view: Volume, template: Template, pose: HeadPose, *, steps: int, tolerance_mm: float
) -> HeadPose:
    weights, jacobian = template.fit(view, pose.matrix).weights, _jacobian(template)
    for _ in range(steps):
        samples = sample_points(view, pose.matrix, template.points)
        step = fit_step(template, samples, jacobian, weights, pose.prior)
        if step is None:
            return replace(pose, explained=0.0)
        length = abs(step.parameters * _REACH_MM).max()
        pose = pose.moved(step.parameters * _LONGEST_STEP_MM / max(length, _LONGEST_STEP_MM))
        pose, weights = replace(pose, explained=step.explained), step.weights
        if length < tolerance_mm:
            break
    return pose


@cache
def _jacobian(template: Template) -> np.ndarray:
    """Return how three shifts, three turns and three stretches move the head's points."""
    arms = template.points.T - HEAD_CENTRE
    shifts = [np.broadcast_to(axis, arms.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    stretches = [axis * arms for axis in np.eye(3)]
    return np.array([*shifts, *turns, *stretches]).swapaxes(1, 2).copy()


@cache
def _precision() -> np.ndarray:
    precision = np.diag([0, 0, 0, *[_TURN_SD**-2] * 3, 0, 0, 0])
    precision[6:, 6:] = np.linalg.inv(_SIZE_SD**2 + _SHAPE_SD**2 * np.eye(3))
    return precision


def find_head(image: HeadImage) -> HeadPose:
    outlines = [(rough_head_template(), outline_template())]
    if image.masked:
        outlines.append((brain_template(rough=True), brain_template()))
    poses = [_search(image, *outline) for outline in outlines]
    return min(poses, key=lambda pose: pose.cost)


def is_convincing(pose: HeadPose, image: HeadImage) -> bool:
    """Whether the search may stop. A slab fits well in many wrong places."""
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
    """Guess the head's centre from its top, since the body may be in view below."""
    view = image.smooth.rough
    # Every other row and slice is plenty. Every column is kept, so that neither side is favoured.
    affine = view.affine @ np.diag([1, 2, 2, 1])
    blobs, count = ndimage.label(view.voxels[:, ::2, ::2] > 0.5)
    if not count:
        raise ScanError(Code.NO_HEAD())
    head = blobs == np.bincount(blobs.ravel())[1:].argmax() + 1
    points = affine[:3, :3] @ head.nonzero() + affine[:3, 3:]
    top = np.percentile(points[2], 99.9)
    x, y, _ = points[:, points[2] > top - _CROWN_MM].mean(axis=1)
    # A ball's cross-section tells how much of it is missing, but a noisy slab's tells little.
    missing = _VERTEX_TO_CENTRE_MM * (1 - np.sqrt(1 - min(image.top_cut, 0.8)))
    depths = [_VERTEX_TO_CENTRE_MM - missing, *(range(60, -1, -15) if image.open_top else ())]
    return [np.array([x, y, top - depth]) for depth in depths]
