"""Sections through an aligned scan, as a reader expects them: the patient's right on the left."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from contourpy import contour_generator
from PIL import Image

from spectgrade.config import Preprocessing
from spectgrade.geometry.atlas import reference_region
from spectgrade.geometry.mni import MNI_AFFINE, MNI_VOXEL_MM
from spectgrade.geometry.shapes import box_around
from spectgrade.measurement.crop import crop_on_mni
from spectgrade.reports.pages import data_uri

_CORNER_MM = MNI_AFFINE[:3, 3]

SBR_SCALE = (-1, 4)
"""The same for every scan, so that a general loss of uptake shows."""
GREY_SCALE = (-1, 9)
"""Of the grey pictures that a page colours itself, so that its window can be changed."""
Z_SCALE = (-5, 0)
DEFAULT_COLOUR_MAP = "inferno"
COLOUR_MAPS = {
    "inferno": "inferno",
    "spectrum": "nipy_spectral",
    "grey": "gray",
    "inverse": "gray_r",
}
_THUMBNAIL = (slice(20, 67), slice(18, 73))
_STRIATA = (slice(25, 63), slice(21, 70))
_GREYS = np.array([(grey, grey, grey, 255) for grey in range(256)], np.uint8)
_SALIENCY_COLOUR = (0, 229, 255)
_SALIENCY_OPACITY = 0.75


@dataclass(frozen=True)
class View:
    """A slab across one axis of the MNI grid."""

    name: str
    axis: int
    low_mm: int
    high_mm: int

    @property
    def caption(self) -> str:
        span = self.low_mm if self.low_mm == self.high_mm else f"{self.low_mm} to {self.high_mm}"
        return f"{self.name}, {'xyz'[self.axis]} = {span} mm".replace("-", "−")

    @property
    def marks(self) -> tuple[str, str]:
        """What lies at the picture's left and right edges."""
        return ("A", "P") if self.axis == 0 else ("R", "L")

    def slab(self, volume: np.ndarray) -> np.ndarray:
        """Cut out the slab, shaped (row, column, depth), with the front or the top up."""
        limits = np.array([self.low_mm, self.high_mm]) - _CORNER_MM[self.axis]
        low, high = (limits / MNI_VOXEL_MM).astype(int)
        return np.moveaxis(volume, self.axis, -1)[::-1, ::-1, low : high + 1].swapaxes(0, 1)

    def picture(self, volume: np.ndarray) -> np.ndarray:
        slab = self.slab(volume)
        return slab.mean(axis=2) if slab.shape[2] > 1 else slab[..., 0].astype(np.float32)

    def outlines(self, regions: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Trace regions as closed lines of (column, row) points."""
        return [line for region in regions for line in _outline(self.picture(region))]


@cache
def reference_outlines(view: View) -> list[np.ndarray]:
    return view.outlines([reference_region()])


def _outline(shares: np.ndarray) -> list[np.ndarray]:
    """Trace a region in its own box, which is several times faster than the whole picture."""
    if not shares.any():
        return []
    rows, columns = box_around(shares, 1)
    corner = np.array([columns.start, rows.start])
    lines = contour_generator(z=shares[rows, columns]).lines(0.4)
    return [np.asarray(line) + corner for line in lines]


SLAB = View("Axial slab", 2, -4, 12)
CORONAL = View("Coronal", 1, 4, 10)
SAGITTAL = (View("Right", 0, 22, 28), View("Left", 0, -28, -22))


def _png(values: np.ndarray, colours: np.ndarray) -> str:
    indices = (np.nan_to_num(values).clip(0, 1) * (len(colours) - 1)).round().astype(np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes(), "RGBA")
    stream = io.BytesIO()
    image.save(stream, "png")
    return data_uri(stream.getvalue(), "image/png")


@cache
def palette(colours: int, colour_map: str = DEFAULT_COLOUR_MAP) -> np.ndarray:
    return _colours(COLOUR_MAPS[colour_map], colours)


def _colours(name: str, count: int) -> np.ndarray:
    from matplotlib import colormaps  # Slow to import, and plain grading draws nothing.

    return colormaps[name](np.linspace(0, 1, count), bytes=True)


@cache
def z_palette() -> np.ndarray:
    """White from a z-score of 0 up, and ever darker below, so that it prints in grey."""
    return _colours("Blues_r", 61)


def z_picture(z_scores: np.ndarray, settings: Preprocessing) -> tuple[np.ndarray, list[np.ndarray]]:
    """Average a crop's z-scores over the axial slab, as shares of `Z_SCALE`, and outline them."""
    inside, total = (
        SLAB.picture(crop_on_mni(part.astype(np.float32), settings))[_STRIATA]
        for part in (np.isfinite(z_scores), np.nan_to_num(z_scores))
    )
    (low, high), shown = Z_SCALE, inside > 0.2
    shares = np.where(shown, (total / inside.clip(0.2) - low) / (high - low), 1)
    return shares.clip(0, 1), _outline(inside * 2)


def z_image(shares: np.ndarray) -> str:
    return _png(shares, z_palette())


def grey_image(ratios: np.ndarray) -> str:
    low, high = GREY_SCALE
    return _png((ratios - 1 - low) / (high - low), _GREYS)


def thumbnail(uptake: np.ndarray) -> str:
    low, high = SBR_SCALE
    return _png((SLAB.picture(uptake)[_THUMBNAIL] - 1 - low) / (high - low), palette(48))


def colour_bar() -> str:
    """Draw the scale in grey, for a page to colour as it does the pictures."""
    return _png(np.linspace(0, 1, 128)[None], _GREYS)


def saliency_image(strengths: np.ndarray) -> str:
    """Draw strengths from 0 to 1 as a translucent overlay."""
    opacity = np.linspace(0, 255 * _SALIENCY_OPACITY, 32)
    return _png(strengths, np.c_[np.tile(_SALIENCY_COLOUR, (32, 1)), opacity].astype(np.uint8))


def svg_path(lines: Iterable[np.ndarray]) -> str:
    """Turn closed lines into an SVG path, in the pictures' pixels."""
    return "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in (line + 0.5).tolist()) + "Z" for line in lines
    )
