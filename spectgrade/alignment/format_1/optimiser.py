"""One run of SimpleITK's registration: a template against a scan, from a pose that is near."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk  # noqa: N813

from spectgrade.alignment.format_2.weighted_parts import Template
from spectgrade.geometry.shapes import Triple, pose_matrix
from spectgrade.geometry.volume import Volume

_TRANSFORMS: dict[str, Any] = {
    "similarity": sitk.Similarity3DTransform,
    "stretch": sitk.ScaleVersor3DTransform,
    "rigid": sitk.Euler3DTransform,
}
# Pitch, roll, yaw, then the shifts. One-sided loss mimics roll and yaw, which the head shows well.
_RIGID_EAGERNESS = (1, 0.15, 0.15, 1, 1, 1)


@dataclass(frozen=True)
class Search:
    freedom: Literal["similarity", "stretch", "rigid"]
    pivot: Triple
    lever_mm: float
    """The unit of length that makes a step in shift about as telling as one in turn or size."""
    first_step_mm: float
    steps: int
    rounds: int = 1


def improve_pose(
    view: Volume, template: Template, weights: np.ndarray, pose: np.ndarray, search: Search
) -> np.ndarray:
    shrink = pose_matrix(stretch=[1 / search.lever_mm] * 3)
    to_units = shrink @ pose_matrix(np.negative(search.pivot))
    lattice = to_units @ template.affine
    change = _TRANSFORMS[search.freedom]()
    method = sitk.ImageRegistrationMethod()
    # Scans run side by side, and with one thread each the sums have a fixed order.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(_image(template.mask.astype(np.uint8), lattice))
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetSmoothingSigmasPerLevel([0])
    step = search.first_step_mm / search.lever_mm
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step,
        minStep=step / 15,
        numberOfIterations=search.steps,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-9,
    )
    if search.freedom == "rigid":
        method.SetOptimizerWeights(_RIGID_EAGERNESS)
    method.SetInitialTransform(change)
    try:
        method.Execute(
            _image(template.picture(weights), lattice),
            _image(view.voxels, to_units @ np.linalg.inv(pose) @ view.affine),
        )
    except RuntimeError:  # Too little overlap, which the quality checks go on to report.
        return pose
    matrix = pose_matrix(change.GetTranslation())
    matrix[:3, :3] = np.reshape(change.GetMatrix(), (3, 3))
    return pose @ np.linalg.inv(to_units) @ matrix @ to_units


def _image(voxels: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.T)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image
