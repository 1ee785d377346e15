"""Pictures of a scan as PNG, for the pages."""

import io
from collections.abc import Iterable
from functools import cache

import numpy as np
from PIL import Image

from spectgrade.config import Preprocessing
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE, MNI_VOXEL_MM
from spectgrade.geometry.volume import filtered
from spectgrade.reports.pages import data_uri
from spectgrade.reports.views import SLAB

SBR_SCALE = (-1, 4)
"""The same for every scan, so that a general loss of uptake shows."""
GREY_SCALE = (-1, 9)
"""Of the grey pictures that a page colours itself, so that its window can be changed."""
_THUMBNAIL = (slice(20, 67), slice(18, 73))
_GREYS = np.array([(level, level, level, 255) for level in range(256)], np.uint8)
_SALIENCY_COLOUR = (0, 229, 255)
_SALIENCY_OPACITY = 0.75


def _png(levels: np.ndarray, colours: np.ndarray) -> str:
    indices = (np.nan_to_num(levels).clip(0, 1) * (len(colours) - 1)).round().astype(np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes(), "RGBA")
    stream = io.BytesIO()
    image.save(stream, "png")
    return data_uri(stream.getvalue(), "image/png")


@cache
def palette(colours: int) -> np.ndarray:
    from matplotlib import colormaps  # Slow to import, and plain grading draws nothing.

    return colormaps["inferno"](np.linspace(0, 1, colours), bytes=True)


def grey_image(ratios: np.ndarray) -> str:
    low, high = GREY_SCALE
    return _png((ratios - 1 - low) / (high - low), _GREYS)


def thumbnail(uptake: np.ndarray) -> str:
    low, high = SBR_SCALE
    return _png((SLAB.picture(uptake)[_THUMBNAIL] - 1 - low) / (high - low), palette(48))


def colour_bar() -> str:
    return _png(np.linspace(0, 1, 128)[None], palette(128))


def saliency_on_mni(evidence: np.ndarray, settings: Preprocessing) -> np.ndarray:
    kernels = []
    for (low, _), size, start, places in zip(
        settings.crop_mm, evidence.shape, MNI_AFFINE[:3, 3], MNI_SHAPE, strict=True
    ):
        crop_mm = low + settings.voxel_mm * np.arange(size)
        mni_mm = start + MNI_VOXEL_MM * np.arange(places)
        weights = [np.interp(mni_mm, crop_mm, row, left=0, right=0) for row in np.eye(size)]
        kernels.append(np.array(weights, np.float32))
    return filtered(evidence, kernels)


def saliency_image(strengths: np.ndarray) -> str:
    """From 0 to 1."""
    opacity = np.linspace(0, 255 * _SALIENCY_OPACITY, 32)
    return _png(strengths, np.c_[np.tile(_SALIENCY_COLOUR, (32, 1)), opacity].astype(np.uint8))


def svg_path(lines: Iterable[np.ndarray]) -> str:
    """In the pictures' pixels."""
    return "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in (line + 0.5).tolist()) + "Z" for line in lines
    )
