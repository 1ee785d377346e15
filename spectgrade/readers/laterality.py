"""Left and right in files that do not reliably record them."""

from dataclasses import replace
from typing import Literal, get_args

import nibabel as nib

from spectgrade.errors import SpectgradeError
from spectgrade.geometry.shapes import MIRROR
from spectgrade.geometry.volume import Volume
from spectgrade.readers.record import RawScan

Convention = Literal["radiological", "neurological"]
"""Whether voxels are stored from the patient's right to left (LAS), or left to right (RAS)."""


def parse_convention(name: str | None) -> Convention | None:
    for convention in (None, *get_args(Convention)):
        if name == convention:
            return convention
    raise SpectgradeError(f"--convention must be radiological or neurological; found '{name}'.")


def settle_sides(scan: RawScan, doubt: str, convention: Convention | None) -> RawScan:
    if convention is None:
        return replace(scan, header=replace(scan.header, sides_known=False)).with_caution(
            f"Left and right may be swapped: {doubt}. Check the sides, or state "
            "--convention radiological (stored right to left) or neurological."
        )
    stored_rightward = "R" in nib.aff2axcodes(scan.volume.affine)
    if stored_rightward == (convention == "neurological"):
        return scan
    return replace(scan, volume=Volume(scan.volume.voxels, MIRROR @ scan.volume.affine))
