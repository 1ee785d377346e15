"""A camera's gain: the factor that brings its normals' specific binding to the model's.

Blur and scatter both lower the ratios. The networks were trained on blurred scans and allow for
that, so they get a gain of their own, for what blur does not explain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.geometry.volume import blurred
from spectgrade.measurement.scan import Scan

LEAST_NORMALS_FOR_GAIN = 10
ADAPTED_MARGIN = 0.07
"""A model bears so small a change of gain as it is, and to correct it does more harm than good."""
_LEAST_BINDING = 0.05
_HEALTHY_SD = 0.17
"""Of the logarithm of one person's binding."""
_BLURS_MM = np.sqrt(np.linspace(0, 14**2, 29))


@dataclass(frozen=True)
class Gains:
    """Both are None for a camera that is not known."""

    ratios: float | None = None
    network: float | None = None

    def held_back(self, margin: float) -> "Gains":
        """Move both toward 1, by at most this much of their logarithm."""
        if not (margin and self.ratios and self.network):
            return self
        logs = np.log([self.ratios, self.network])
        return Gains(*np.exp(logs - logs.clip(-margin, margin)).tolist())

    @classmethod
    def of(cls, normals: Sequence[Scan], normal: np.ndarray) -> "Gains":
        theirs = mean_normal_crop([scan.crop for scan in normals])
        return cls.fit(theirs, len(normals), normal, normals[0].method.voxel_mm)

    @classmethod
    def fit(cls, theirs: np.ndarray, count: float, normal: np.ndarray, voxel_mm: float) -> "Gains":
        """Fit `theirs`, the mean crop of a camera's `count` normals, to the model's `normal`."""
        whole = striatal_binding(normal, normal) / striatal_binding(theirs, normal)
        logs = np.log([whole, whole / blur_loss(theirs, normal, voxel_mm)])
        # What the choice of so few normals could explain is shrunk toward no change.
        trust = logs**2 / (logs**2 + _HEALTHY_SD**2 / count)
        return cls(*np.exp(trust * logs).tolist())


def blur_loss(theirs: np.ndarray, normal: np.ndarray, voxel_mm: float) -> float:
    """Find by what factor a camera's blur lowers its binding, from the shape of its mean normal."""
    pairs = [(theirs, blurred(normal, fwhm / voxel_mm)) for fwhm in _BLURS_MM]
    pairs += [(blurred(theirs, fwhm / voxel_mm), normal) for fwhm in _BLURS_MM[1:]]
    matched = max(pairs, key=lambda pair: np.corrcoef(pair[0].ravel(), pair[1].ravel())[0, 1])
    kept = [
        striatal_binding(after, normal) / striatal_binding(before, normal)
        for before, after in zip((theirs, normal), matched, strict=True)
    ]
    return kept[0] / kept[1]


def mean_normal_crop(crops: Sequence[np.ndarray], weights: np.ndarray | None = None) -> np.ndarray:
    mean = np.average(crops, axis=0, weights=weights).astype(np.float32)
    return (mean + mean[::-1]) / 2


def striatal_binding(crop: np.ndarray, normal: np.ndarray) -> float:
    """Average a crop's specific binding where the mean normal has over half of its peak."""
    striata = normal - 1 >= (normal.max() - 1) / 2
    return max(float(crop[striata].mean()) - 1, _LEAST_BINDING)


def harmonised(crop: np.ndarray, gain: float | None) -> np.ndarray:
    """Scale a crop's specific binding, as cameras do, and leave its background at 1."""
    return crop if gain is None else 1 + (crop - 1) * np.float32(gain)
