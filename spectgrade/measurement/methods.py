"""What the names in a model's measurement method stand for.

A stored model relies on its entries staying as they are, and tests hold them to that. To measure in
another way, add an entry.
"""

from collections.abc import Callable

import numpy as np

from spectgrade.geometry.atlas import reference_voxels, striatal_voxels
from spectgrade.geometry.mni import mean_of_seen, values_at


def fixed_binding_ratios(uptake: np.ndarray) -> dict[str, float]:
    """SBR = (region - reference) / reference, in a volume already divided by its reference."""
    return {
        name: mean_of_seen(values_at(uptake, places)) - 1
        for name, places in striatal_voxels().items()
    }


REFERENCES: dict[str, Callable[[], np.ndarray]] = {"cerebrum": reference_voxels}
"""Each gives the places of its voxels."""

REGIONS: dict[str, Callable[[np.ndarray], dict[str, float]]] = {"fixed": fixed_binding_ratios}
