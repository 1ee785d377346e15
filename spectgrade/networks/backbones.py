"""Backbones map crops of uptake ratios, shaped (batch, x, y, z), to feature vectors.

MONAI takes seconds to import, so only the backbones that need it do.
"""

import copy
import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from spectgrade.config import Network
from spectgrade.errors import BackboneError
from spectgrade.networks.numpy_inference import HOTTEST_SHARE, PEAK_OFFSET, USUAL_PEAK
from spectgrade.plugins import check_backbone, factory_of

Shape = tuple[int, ...]


class Backbone(nn.Module):
    out_features: int
    last_map: str
    """The layer that Grad-CAM reads."""
    slow_statistics = False
    """Whether its batch norms' running means lag too far behind to be used as they are."""
    symmetric = False
    """Whether a scan and its mirror image give the same features."""
    channels_last = True
    """Whether it can run with the channels innermost, which is up to twice as fast."""

    def __init__(self, shape: Shape, least_size: int = 1) -> None:
        super().__init__()
        self._shape = shape
        self._padded = tuple(max(size, least_size) for size in shape)

    def onto_crop(self, maps: Tensor) -> Tensor:
        """Resample one scan's one-channel maps from `last_map` onto its crop."""
        whole = interpolate(maps, self._padded, mode="trilinear", align_corners=True)[0, 0]
        return whole[tuple(map(slice, self._shape))]

    def _input(self, crops: Tensor) -> Tensor:
        # With the background at 0, padding with zeros draws no edge.
        if self._padded == self._shape:
            return crops[:, None] - 1
        missing = [full - size for full, size in zip(self._padded, self._shape, strict=True)]
        return pad(crops[:, None] - 1, [amount for size in missing[::-1] for amount in (0, size)])


class CompactCnn(Backbone):
    last_map = "convolutions"

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__(shape)
        self.out_features = settings.features
        self._with_pattern = settings.pattern_channel
        widths = (2 if self._with_pattern else 1, *settings.channels)
        layers = zip(widths, settings.channels, settings.strides, strict=False)
        self.convolutions = nn.Sequential(
            *(
                nn.Sequential(
                    nn.Conv3d(before, after, 3, stride, padding=1, bias=False),
                    nn.BatchNorm3d(after),
                    nn.LeakyReLU(),
                )
                for before, after, stride in layers
            )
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
        return self.encode(self.channels(crops))

    def channels(self, crops: Tensor) -> Tensor:
        """Stack the specific binding and its pattern: the same, over the crop's peak binding.

        The peak varies by patient and camera, and a small CNN is slow to learn a division.
        """
        binding = self._input(crops)
        if not self._with_pattern:
            return binding
        voxels = binding.flatten(1)
        hottest = voxels.topk(math.ceil(HOTTEST_SHARE * voxels.shape[1]), sorted=False).values
        peak = (hottest.mean(dim=1).clamp(min=0) + PEAK_OFFSET) / USUAL_PEAK
        return torch.cat([binding, binding / peak.view(-1, 1, 1, 1, 1)], dim=1)

    def encode(self, channels: Tensor) -> Tensor:
        return self.dense(self.convolutions(channels))


class SharedHemispheres(Backbone):
    """One CNN reads each hemisphere, so a scan teaches it twice and neither side is favoured."""

    last_map = "encoder.convolutions"
    symmetric = True

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__(shape)
        self.out_features = 2 * settings.features
        self._width = (shape[0] + 1) // 2
        self.encoder = CompactCnn(settings, (self._width, *shape[1:]))

    def forward(self, crops: Tensor) -> Tensor:
        whole = self.encoder.channels(crops)
        halves = torch.cat([whole[:, :, : self._width].flip(2), whole[:, :, -self._width :]])
        left, right = self.encoder.encode(halves).chunk(2)
        return torch.cat([left.minimum(right), left.maximum(right)], dim=1)

    def onto_crop(self, maps: Tensor) -> Tensor:
        left, right = map(self.encoder.onto_crop, maps.chunk(2))
        return torch.cat([left[self._shape[0] % 2 :].flip(0), right])


class PublishedCnn(Backbone):
    """The convolutional part of the network of Barbero-Gómez et al. (2021), with kernel 3."""

    last_map = "convolutions"
    slow_statistics = True
    _CHANNELS = (1, 20, 30, 40, 50)

    def __init__(self, settings: Network, shape: Shape) -> None:
        from monai.networks.blocks import Convolution

        super().__init__(shape, least_size=31)
        norm = ("BATCH", {"eps": 1e-3, "momentum": 0.01})
        self.convolutions = nn.Sequential(
            *(
                Convolution(3, before, after, strides=2, padding=0, act="LEAKYRELU", norm=norm)
                for before, after in pairwise(self._CHANNELS)
            )
        )
        self.out_features = self._CHANNELS[-1] * math.prod((n - 15) // 16 for n in self._padded)

    def forward(self, crops: Tensor) -> Tensor:
        return self.convolutions(self._input(crops)).flatten(1)


class MonaiDenseNet(Backbone):
    last_map = "net.features.denseblock3"

    def __init__(self, settings: Network, shape: Shape) -> None:
        from monai.networks.nets import DenseNet121

        super().__init__(shape, least_size=32)
        self.out_features = settings.features
        self.net = DenseNet121(spatial_dims=3, in_channels=1, out_channels=settings.features)

    def forward(self, crops: Tensor) -> Tensor:
        return self.net(self._input(crops))


class MonaiResNet(Backbone):
    last_map = "net.layer2"

    def __init__(self, settings: Network, shape: Shape) -> None:
        from monai.networks.nets import resnet10

        super().__init__(shape)
        self.out_features = settings.features
        self.net = resnet10(n_input_channels=1, num_classes=settings.features, conv1_t_stride=2)

    def forward(self, crops: Tensor) -> Tensor:
        return self.net(self._input(crops))


class UsersBackbone(Backbone):
    """A network from `register_backbone` or an entry point."""

    slow_statistics = True
    channels_last = False

    def __init__(self, settings: Network, shape: Shape) -> None:
        super().__init__(shape)
        check_backbone(settings.backbone)
        try:
            # A factory that wraps one module would let each fold start from the last one's weights.
            self.net = copy.deepcopy(factory_of(settings.backbone)(shape)).eval()
            with torch.no_grad():
                self.out_features = self(torch.ones(2, *shape)).shape[1]
        except Exception as error:  # It is the user's code, and may raise anything.
            raise BackboneError(
                f"The backbone '{settings.backbone}' failed ({type(error).__name__}: {error}). Its "
                f"factory gets the shape {shape}, and must return a torch module that maps "
                f"(batch, 1, {', '.join(map(str, shape))}) to one tensor of features."
            ) from error
        self.net.train()
        layers = [name for name, one in self.named_modules() if isinstance(one, nn.Conv3d)]
        self.last_map = layers[-1] if layers else ""

    def forward(self, crops: Tensor) -> Tensor:
        return self.net(self._input(crops)).reshape(len(crops), -1)


BACKBONES: dict[str, Callable[[Network, Shape], Backbone]] = {
    "hemispheres": SharedHemispheres,
    "compact": CompactCnn,
    "published": PublishedCnn,
    "densenet": MonaiDenseNet,
    "resnet": MonaiResNet,
}
