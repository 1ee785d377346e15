"""Cameras and their protocols: drawn at random, or named for the benchmarks."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

BORE_MM = 270


@dataclass(frozen=True)
class Camera:
    site: str
    voxel_mm: float
    axial_mm: float
    """The length of the field of view, head to foot."""
    collimator_fwhm_mm: float
    """Resolution at the centre of rotation, before the reconstruction filter."""
    counts: float
    scatter_share: float
    """Scattered counts per primary count that are left after any correction."""
    corrects_attenuation: bool
    reconstruction: Literal["fbp", "osem"]
    cutoff_per_cm: float
    """Of the Butterworth filter."""
    stored_maximum: float
    keeps_negatives: bool = True


NAMED_CAMERAS = (
    Camera("A", 3.9, 220, 7.5, 2.6e6, 0.04, True, "osem", 0.62, 18000),
    Camera("B", 3.9, 200, 8.0, 2.0e6, 0.15, True, "fbp", 0.55, 1200),
    Camera("C", 4.4, 168, 8.5, 1.6e6, 0.24, False, "fbp", 0.50, 60),
    Camera("D", 3.6, 190, 7.0, 2.9e6, 0.18, False, "osem", 0.60, 400),
)


def draw_camera(rng: np.random.Generator) -> Camera:
    """It takes the reconstruction and the letter of a named site. All else is its own."""

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    is_slab = rng.random() < 0.08
    return replace(
        NAMED_CAMERAS[rng.integers(len(NAMED_CAMERAS))],
        voxel_mm=BORE_MM / int(rng.integers(56, 81)),
        axial_mm=rng.uniform(105, 135) if is_slab else rng.uniform(160, 230),
        # From a fan beam with resolution recovery to a general-purpose collimator.
        collimator_fwhm_mm=rng.uniform(4.5, 11),
        counts=log_uniform(0.7e6, 4e6),
        scatter_share=rng.uniform(0, 0.4),
        cutoff_per_cm=log_uniform(0.42, 0.85),
        stored_maximum=log_uniform(50, 20000),
        keeps_negatives=bool(rng.random() < 0.5),
    )
