"""A camera's level: corrections and resolution scale all specific binding, not the background."""

from collections.abc import Sequence

import numpy as np

LEAST_NORMALS_FOR_LEVEL = 10
# Shrinks the gain from a handful of normals toward 1: cameras differ more than people do.
_PRIOR_NORMALS = 0.5
_LEAST_LEVEL = 0.05


def mean_normal_crop(crops: Sequence[np.ndarray]) -> np.ndarray:
    mean = np.mean(crops, axis=0)
    return (mean + mean[::-1]) / 2


def binding_level(crop: np.ndarray, normal: np.ndarray) -> float:
    """The mean specific binding where the model's mean normal crop has over half of its peak."""
    striata = normal - 1 >= (normal.max() - 1) / 2
    return max(float(crop[striata].mean()) - 1, _LEAST_LEVEL)


def fit_gain(normals: Sequence[np.ndarray], normal: np.ndarray) -> float:
    """The factor that brings the specific binding of a camera's normals to the model's."""
    theirs = np.mean([binding_level(crop, normal) for crop in normals])
    trust = len(normals) / (len(normals) + _PRIOR_NORMALS)
    return float((binding_level(normal, normal) / theirs) ** trust)


def levelled(crop: np.ndarray, gain: float | None) -> np.ndarray:
    return crop if gain is None else 1 + (crop - 1) * np.float32(gain)
