"""The noise in crops, so that a blend can get back just what averaging took from it."""

from dataclasses import dataclass

import numpy as np

from spectgrade.geometry.shapes import FWHM_PER_SD

# Reconstructed noise is all but independent this far apart, while anatomy still changes little.
_APART_MM = 12
_MEDIAN_OF_A_SQUARE = 0.455


@dataclass(frozen=True)
class Noise:
    variances: np.ndarray
    """Of each crop."""
    fwhm_voxels: float
    """Of the blur that would give white noise the same grain."""

    @classmethod
    def of(cls, crops: np.ndarray, voxel_mm: float) -> "Noise":
        mean = crops.mean(axis=0)
        far = min(round(_APART_MM / voxel_mm), crops.shape[2] - 1)

        def half_square_steps(lag: int) -> np.ndarray:
            """Medians, so that a lesion does not count as noise."""
            residuals = (crop - mean for crop in crops)
            steps = (np.median((one[:, lag:] - one[:, :-lag]) ** 2) for one in residuals)
            return np.fromiter(steps, float) / _MEDIAN_OF_A_SQUARE / 2

        variances = half_square_steps(far)
        neighbours = 1 - half_square_steps(1).sum() / (variances.sum() + 1e-12)
        # White noise under a Gaussian blur has the autocorrelation exp(-lag²/4σ²).
        sd = np.sqrt(-0.25 / np.log(np.clip(neighbours, 0.01, 0.97)))
        return cls(variances, float(FWHM_PER_SD * sd))
