"""Backbones map crops of uptake ratios, shaped (batch, x, y, z), to feature vectors."""

import math
from collections.abc import Callable

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn

from spectgrade.config import Network

Shape = tuple[int, ...]


class CompactCnn(nn.Module):
    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__()
        self.out_features = settings.features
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


class SharedHemispheres(nn.Module):
    """One CNN reads each hemisphere, so a scan teaches it twice and neither side is favoured."""

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__()
        self.out_features = 2 * settings.features
        self.width = (shape[0] + 1) // 2
        self.encoder = CompactCnn(settings, (self.width, *shape[1:]))

    def forward(self, crops: Tensor) -> Tensor:
        halves = torch.cat([crops[:, : self.width].flip(1), crops[:, -self.width :]])
        left, right = self.encoder(halves).chunk(2)
        return torch.cat([left.minimum(right), left.maximum(right)], dim=1)


BACKBONES: dict[str, Callable[[Network, Shape], CompactCnn | SharedHemispheres]] = {
    "hemispheres": SharedHemispheres,
    "compact": CompactCnn,
}
