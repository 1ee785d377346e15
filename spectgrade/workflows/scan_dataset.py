"""Labelled scans for networks of one's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset

from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.config_files import load_config
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, silent


class ScanDataset(Dataset[tuple[Any, int]]):
    """A folder of labelled scans as (crop, rank) pairs, for a torch or MONAI DataLoader.

    The scans are read and checked once, as `train` does it. A crop is a float32 tensor shaped
    (1, x, y, z), toward the patient's right, front and top, as a ratio to the non-specific uptake.

    Args:
        data: A folder of scans, at any depth, with their labels.
        transform: Applied to a copy of the crop each time that it is asked for.
        labels: The label table, if it is not in `data`.
        settings: Changes to the crop, such as `{"preprocessing.voxel_mm": 2}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.

    Attributes:
        names, ranks: Of each scan.
        patients: A number for each scan's patient. Split by these, never by scan.
        scale: The grades' names.

    >>> dataset = spectgrade.ScanDataset("scans", transform=lambda crop: crop - 1)
    >>> crops, ranks = next(iter(torch.utils.data.DataLoader(dataset, batch_size=8)))
    >>> crops.shape
    torch.Size([8, 1, 23, 18, 13])
    """

    def __init__(
        self,
        data: StrPath,
        transform: Callable[[torch.Tensor], Any] | None = None,
        *,
        labels: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        scale: str | Sequence[str] | None = None,
        convention: str | None = None,
        progress: Progress = silent,
    ) -> None:
        method = load_config("default", settings).preprocessing
        source = LabelledFolder.open(data, labels, scale, convention)
        cohort = source.load_usable(method, 0, progress)
        self.transform = transform
        self.names = [scan.name for scan in cohort.scans]
        self.ranks, self.patients, self.scale = cohort.ranks, cohort.patients, cohort.scale.names
        self._crops = [scan.crop for scan in cohort.scans]

    def __len__(self) -> int:
        return len(self._crops)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        crop = torch.tensor(self._crops[index])[None]
        return self.transform(crop) if self.transform else crop, int(self.ranks[index])
