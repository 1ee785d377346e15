"""Left and right in files that do not reliably record them."""

from dataclasses import replace
from typing import Literal, get_args

import nibabel as nib
import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.imaging.shapes import MIRROR
from spectgrade.imaging.volume import Volume

Convention = Literal["radiological", "neurological"]
"""Whether voxels are stored from the patient's right to left (LAS), or left to right (RAS)."""


def parse_convention(name: str | None) -> Convention | None:
    for convention in (None, *get_args(Convention)):
        if name == convention:
            return convention
    raise SpectgradeError(f"--convention must be radiological or neurological; found '{name}'.")


def settle_sides(volume: Volume, doubt: str, convention: Convention | None) -> Volume:
    if convention is None:
        caution = (
            f"Left and right may be swapped: {doubt}. Check the sides, or state "
            "--convention radiological (stored right to left) or neurological."
        )
        return replace(volume, cautions=(*volume.cautions, caution), sides_known=False)
    stored_rightward = "R" in nib.aff2axcodes(volume.affine)
    if stored_rightward == (convention == "neurological"):
        return volume
    return replace(volume, affine=np.asarray(MIRROR @ volume.affine))
