"""The mean head as the alignment sees it. scripts/build_mean_head.py makes its templates.

A template is not one picture but a sum of parts, whose weights are fitted to each scan. A scalp may
thus be dark or bright, and a striatum that has lost its putamen is matched to a template that has
lost it too, instead of being dragged toward a normal shape.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files

import numpy as np


@dataclass(frozen=True, eq=False)
class Template:
    points: np.ndarray
    """In MNI millimetres, shaped (3, point)."""
    images: np.ndarray
    """The parts, shaped (part, point)."""
    gradients: np.ndarray
    """Per millimetre, shaped (part, 3, point)."""
    trust: np.ndarray
    """How much each point counts: less where people differ more."""


@dataclass(frozen=True, eq=False)
class Outline:
    """The templates of a head or of a brain: a smooth one to search with, and one to finish."""

    rough: Template
    fine: Template


@dataclass(frozen=True, eq=False)
class Templates:
    head: Outline
    brain: Outline
    """For a scan that was masked to the brain."""
    striatum: Template
    caudate_share: np.ndarray
    """For each point of `striatum`, how far it goes with the caudate, from 0 to 1."""

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Templates":
        def template(name: str) -> Template:
            return Template(
                *(arrays[f"{name}.{one.name}"].astype("f4") for one in fields(Template))
            )

        head, brain = (
            Outline(template(f"rough {name}"), template(name)) for name in ("head", "brain")
        )
        return cls(head, brain, template("striatum"), arrays["caudate share"].astype("f4"))


@cache
def mean_head_templates() -> Templates:
    """Load the bundled templates. Stored models rely on them staying as they are."""
    with files("spectgrade").joinpath("mean_head/templates.npz").open("rb") as stream:
        return Templates.of(np.load(stream))
