"""The data of a comparison, and its folds."""

from dataclasses import dataclass, field

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.cohort.folds import assign_folds
from spectgrade.comparison.plan import Design
from spectgrade.config import Preprocessing
from spectgrade.errors import SpectgradeError
from spectgrade.geometry.atlas import SIDES
from spectgrade.scale import Scale
from spectgrade.training.samples import Samples

_REGIONS = ("caudate", "anterior_putamen", "posterior_putamen")


@dataclass(frozen=True)
class Material:
    scale: Scale
    ranks: np.ndarray
    patients: np.ndarray
    features: np.ndarray
    sites: list[str] = field(default_factory=list)
    samples: dict[Preprocessing, Samples] = field(default_factory=dict)
    simulated: bool = False
    refused: int = 0


def six_ratios(cohort: Cohort) -> np.ndarray:
    """log(1 + SBR) of three regions, the worse side first."""
    ratios = [
        [
            scan.sbr[f"{region}_{side}"]
            for side in (SIDES if scan.left_is_worse else SIDES[::-1])
            for region in _REGIONS
        ]
        for scan in cohort.scans
    ]
    return np.log1p(np.clip(ratios, -0.9, None))


def folds_by_repeat(material: Material, design: Design) -> list[np.ndarray]:
    """For each repeat, the fold in which each sample is held out."""
    if design.split == "site":
        return [_site_folds(material)] * design.repeats
    return [
        assign_folds(material.ranks, material.patients, design.folds, design.seed + repeat)
        for repeat in range(design.repeats)
    ]


def _site_folds(material: Material) -> np.ndarray:
    names, fold_of = np.unique(material.sites, return_inverse=True)
    if len(names) < 2 or "" in names:
        raise SpectgradeError(
            "To leave one site out, label every scan with one of 2 or more sites."
        )
    if len(set(zip(material.patients, fold_of, strict=True))) > len(set(material.patients)):
        raise SpectgradeError(
            "A patient has scans at two sites. Keep one site's, or split by patient."
        )
    for fold, name in enumerate(names):
        if len(set(material.ranks[fold_of != fold])) < len(material.scale):
            raise SpectgradeError(
                f"Only the site '{name}' has some grade. Split by patient instead."
            )
    return fold_of
