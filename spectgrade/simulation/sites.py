"""The simulated hospitals' cameras and protocols."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Site:
    name: str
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


SITES = (
    Site("A", 3.9, 220, 7.5, 2.6e6, 0.04, True, "osem", 0.62, 18000),
    Site("B", 3.9, 200, 8.0, 2.0e6, 0.15, True, "fbp", 0.55, 1200),
    Site("C", 4.4, 168, 8.5, 1.6e6, 0.24, False, "fbp", 0.50, 60),
    Site("D", 3.6, 190, 7.0, 2.9e6, 0.18, False, "osem", 0.60, 400),
)
