"""Bringing a volume, as it was stored, into the form that all later steps expect."""

from spectgrade.errors import ScanError
from spectgrade.geometry.volume import Volume, reoriented
from spectgrade.measurement.intensities import Intensities, restore_intensities

_LEAST_EXTENT_MM = (110, 130, 60)
_MOST_EXTENT_MM = 2500
_COARSEST_MM = 10


def standardise(scan: Volume) -> tuple[Volume, Intensities]:
    """Stored toward the right, the front and the top, with finite values of at most 1."""
    scan = reoriented(scan)
    extent = scan.voxel_mm * scan.voxels.shape
    too_small = (extent < _LEAST_EXTENT_MM).any()
    if too_small or extent.max() > _MOST_EXTENT_MM or scan.voxel_mm.max() > _COARSEST_MM:
        raise ScanError(
            "The image spans {:.0f}×{:.0f}×{:.0f} mm ".format(*extent)
            + "in voxels of {:.3g}×{:.3g}×{:.3g} mm, ".format(*scan.voxel_mm)
            + "which cannot show a whole head. Export all of it, and check the voxel size."
        )
    intensities = restore_intensities(scan)
    return Volume(intensities.voxels, scan.affine), intensities
