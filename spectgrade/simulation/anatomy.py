"""A head's anatomy: the share of each tissue in each voxel of one grid in MNI space."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy import sparse

from spectgrade.geometry.shapes import pose_matrix

NUCLEI = ("caudate", "putamen", "accumbens", "pallidum")
BRAIN = ("cortex", "white matter", "cerebellum", "brainstem", "diencephalon", *NUCLEI)
OUTSIDE_BRAIN = ("csf", "bone", "soft tissue", "mucosa", "skin")
TISSUES = (*BRAIN, "ventricles", *OUTSIDE_BRAIN)

# It holds the nose and the neck, and its middle column lies on the midline.
GRID_SHAPE = (73, 87, 93)
GRID_MM = 3
GRID_AFFINE = pose_matrix((-108, -138, -165), stretch=[GRID_MM] * 3)
STORED_MAXIMUM = 255


@dataclass(frozen=True, eq=False)
class Anatomy:
    name: str
    """Of its label map. The mean head has none."""
    shares: sparse.csc_array
    """Shaped (voxel, tissue), with x running fastest."""
    sizes: np.ndarray
    """The head's own width, length and height, as shares of the MNI head's."""

    @classmethod
    def of(cls, name: str, maps: np.ndarray, sizes: np.ndarray) -> "Anatomy":
        """Make an anatomy from a volume of shares for each of `TISSUES`."""
        columns = maps.T.reshape(-1, len(TISSUES))
        return cls(name, sparse.csc_array(columns, dtype=np.float32), sizes)

    def paint(self, values: Mapping[str, float]) -> np.ndarray:
        """Paint a volume in which each of these tissues has its value, and the others have 0."""
        chosen = self.shares[:, [TISSUES.index(tissue) for tissue in values]]
        return (chosen @ np.array([*values.values()], np.float32)).reshape(GRID_SHAPE, order="F")

    def share_of(self, *tissues: str) -> np.ndarray:
        return self.paint(dict.fromkeys(tissues, 1))

    def maps(self) -> np.ndarray:
        return np.array([self.share_of(tissue) for tissue in TISSUES])


def grid_axes() -> list[np.ndarray]:
    """Return x, y and z in millimetres, shaped to broadcast against a volume on the grid."""
    indices = np.indices(GRID_SHAPE, np.float32, sparse=True)
    return [GRID_MM * index + float(GRID_AFFINE[axis, 3]) for axis, index in enumerate(indices)]


@cache
def mean_head() -> Anatomy:
    """Load the mean of twelve real heads and their mirror images, from its right half."""
    with files("spectgrade").joinpath("mean_head/tissues.npz").open("rb") as stream:
        stored = dict(np.load(stream))
    right = stored["right_half"] / np.float32(STORED_MAXIMUM)
    return Anatomy.of("", np.hstack([right[:, :0:-1], right]), stored["sizes"])
