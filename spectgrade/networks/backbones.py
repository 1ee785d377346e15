"""Backbones map crops of uptake ratios, shaped (batch, x, y, z), to feature vectors."""

import math
from collections.abc import Callable

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn.functional import interpolate

from spectgrade.config import Network

Shape = tuple[int, ...]


class CompactCnn(nn.Module):
    last_map = "convolutions"
    """The layer that Grad-CAM reads."""

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__()
        self.out_features, self._shape = settings.features, shape
        layers = zip((1, *settings.channels), settings.channels, settings.strides, strict=False)
        self.convolutions = nn.Sequential(
            *(Convolution(3, *layer, act="LEAKYRELU", norm="BATCH", bias=False) for layer in layers)
        )
        positions = math.prod(math.ceil(size / math.prod(settings.strides)) for size in shape)
        # Flattened, not pooled: where the uptake is lost is what tells the grades apart.
        self.dense = nn.Sequential(
            nn.Flatten(),
            nn.Dropout(settings.dropout),
            nn.Linear(positions * settings.channels[-1], settings.features),
            nn.LeakyReLU(),
        )

    def forward(self, crops: Tensor) -> Tensor:
        # With the background at 0, the convolutions' zero padding draws no edge.
        return self.dense(self.convolutions(crops[:, None] - 1))

    def onto_crop(self, maps: Tensor) -> Tensor:
        """One scan's one-channel maps from `last_map`, laid over its crop."""
        return interpolate(maps, self._shape, mode="trilinear", align_corners=True)[0, 0]


class SharedHemispheres(nn.Module):
    """One CNN reads each hemisphere, so a scan teaches it twice and neither side is favoured."""

    last_map = "encoder.convolutions"

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__()
        self.out_features = 2 * settings.features
        self._shared_planes = shape[0] % 2
        self.width = (shape[0] + 1) // 2
        self.encoder = CompactCnn(settings, (self.width, *shape[1:]))

    def forward(self, crops: Tensor) -> Tensor:
        halves = torch.cat([crops[:, : self.width].flip(1), crops[:, -self.width :]])
        left, right = self.encoder(halves).chunk(2)
        return torch.cat([left.minimum(right), left.maximum(right)], dim=1)

    def onto_crop(self, maps: Tensor) -> Tensor:
        left, right = map(self.encoder.onto_crop, maps.chunk(2))
        return torch.cat([left[self._shared_planes :].flip(0), right])


BACKBONES: dict[str, Callable[[Network, Shape], CompactCnn | SharedHemispheres]] = {
    "hemispheres": SharedHemispheres,
    "compact": CompactCnn,
}
