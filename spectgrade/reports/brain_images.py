"""Axial pictures as PNG, seen from the feet: front up, the patient's right on the left."""

import io
from collections.abc import Iterable
from functools import cache

import numpy as np
from contourpy import contour_generator
from PIL import Image

from spectgrade.config import Preprocessing
from spectgrade.geometry.mni import MNI_AFFINE, MNI_VOXEL_MM, resample_to_mni
from spectgrade.geometry.shapes import pose_matrix
from spectgrade.geometry.volume import Volume
from spectgrade.reports.pages import data_uri

SBR_SCALE = (-1, 4)
"""The same for every scan, so that a general loss of uptake shows."""
SLAB_MM = (-4, 12)
_THUMBNAIL = (slice(18, 73), slice(42, 89))
_SALIENCY_COLOUR = (0, 229, 255)
_SALIENCY_OPACITY = 0.75


def slices(low_mm: float, high_mm: float) -> slice:
    low, high = ((np.array([low_mm, high_mm]) - MNI_AFFINE[2, 3]) / MNI_VOXEL_MM).astype(int)
    return slice(low, high + 1)


def _as_seen(plane: np.ndarray) -> np.ndarray:
    """From (toward the right, toward the front) to the rows and columns of a picture."""
    return plane[::-1, ::-1].T


def _png(levels: np.ndarray, palette: np.ndarray) -> str:
    indices = (np.nan_to_num(levels).clip(0, 1) * (len(palette) - 1)).round().astype(np.uint8)
    image = Image.fromarray(_as_seen(indices))
    image.putpalette(palette.tobytes(), "RGBA")
    stream = io.BytesIO()
    image.save(stream, "png")
    return data_uri(stream.getvalue(), "image/png")


@cache
def _palette(colours: int) -> np.ndarray:
    from matplotlib import colormaps  # Slow to import, and plain grading draws nothing.

    return colormaps["inferno"](np.linspace(0, 1, colours), bytes=True)


def uptake_image(ratios: np.ndarray, colours: int = 128) -> str:
    """The mean through a stack of axial slices."""
    low, high = SBR_SCALE
    return _png((ratios.mean(axis=2) - 1 - low) / (high - low), _palette(colours))


def thumbnail(ratios: np.ndarray) -> str:
    return uptake_image(ratios[(*_THUMBNAIL, slices(*SLAB_MM))], colours=48)


def colour_bar() -> str:
    return _png(np.linspace(1, 0, 128)[:, None], _palette(128))


def saliency_on_mni(evidence: np.ndarray, settings: Preprocessing) -> np.ndarray:
    corner = [low for low, _ in settings.crop_mm]
    crop = Volume(evidence, pose_matrix(corner, stretch=[settings.voxel_mm] * 3))
    return np.nan_to_num(resample_to_mni(crop, np.eye(4)))


def saliency_image(strengths: np.ndarray) -> str:
    """The strongest value, from 0 to 1, through a stack of slices."""
    opacity = np.linspace(0, 255 * _SALIENCY_OPACITY, 32)
    palette = np.c_[np.tile(_SALIENCY_COLOUR, (32, 1)), opacity].astype(np.uint8)
    return _png(strengths.max(axis=2), palette)


def region_outlines(regions: Iterable[np.ndarray], low_mm: float, high_mm: float) -> str:
    """An SVG path, in the pictures' pixels."""
    path = ""
    for region in regions:
        share = _as_seen(region[..., slices(low_mm, high_mm)].mean(axis=2))
        for line in contour_generator(z=share).lines(0.4) if share.any() else ():
            path += "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in np.asarray(line) + 0.5) + "Z"
    return path
