"""Where in a crop the evidence for a higher severity score lies. Maps have the crop's shape."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from monai.visualize import GradCAM, OcclusionSensitivity
from scipy import ndimage
from torch import Tensor, nn

from spectgrade.errors import SpectgradeError, did_you_mean

_PATCHES_ACROSS = 6
_SMALLEST_PATCH = (3, 4, 4)  # In voxels.
_PATCH_OVERLAP = 0.25
_PATCHES_AT_ONCE = 16


class _Severity(nn.Module):
    """The networks' mean score, which unlike a probability does not level off in clear cases."""

    def __init__(self, networks: Sequence[nn.Module], baseline: Tensor | float = 0.0) -> None:
        super().__init__()
        self.networks: Any = nn.ModuleList(networks).eval()
        self.baseline = baseline

    def forward(self, departures: Tensor) -> Tensor:
        crops = departures[:, 0] + self.baseline
        scores = [network.head.severity(network.features(crops)) for network in self.networks]
        return torch.stack(scores).mean(dim=0)[:, None]


def _patch_shape(crop_shape: Sequence[int]) -> list[int]:
    """The width is one whose steps end at the crop's edge, so both sides get mirrored patches."""
    wanted = np.clip(max(crop_shape) // _PATCHES_ACROSS, _SMALLEST_PATCH, crop_shape).tolist()
    fitting = (
        width
        for width in range(_SMALLEST_PATCH[0], crop_shape[0] + 1)
        if (crop_shape[0] - width) % int(width * (1 - _PATCH_OVERLAP)) == 0
    )
    return [min(fitting, key=lambda width: abs(width - wanted[0])), *wanted[1:]]


def _occlusion(networks: Sequence[nn.Module], crop: Tensor, normal: Tensor) -> Tensor:
    """How far the score falls when a patch is replaced by the mean normal scan.

    Blanking a patch, as is usual, would itself look like disease.
    """
    severity, departure = _Severity(networks, normal).eval(), (crop - normal)[None, None]
    occlude = OcclusionSensitivity(
        severity,
        _patch_shape(crop.shape),
        _PATCHES_AT_ONCE,
        verbose=False,
        mode=0.0,
        overlap=_PATCH_OVERLAP,
        activate=False,
    )
    with torch.no_grad(), warnings.catch_warnings():
        # MONAI indexes with lists, which torch has deprecated. Users can do nothing about that.
        warnings.filterwarnings("ignore", "Using a non-tuple sequence", module="monai")
        return severity(departure)[0, 0] - occlude(departure)[0][0, 0]


def _grad_cam(networks: Sequence[nn.Module], crop: Tensor, normal: Tensor) -> Tensor:
    """Grad-CAM on the activations' departure from those of the mean normal scan.

    On raw activations it can only mark uptake that is there, and so marks the healthy side.
    The gradients are not averaged over space either, since the dense layer weighs each place apart.
    """
    maps = []
    for network in networks:
        hooked: Any = copy.deepcopy(network)  # MONAI never removes its hooks.
        cam = GradCAM(_Severity([hooked]).eval(), f"networks.0.backbone.{hooked.backbone.last_map}")
        usual = cam.nn_module(normal[None, None].requires_grad_(), class_idx=0)[1][0]
        _, (seen,), (gradient,) = cam.nn_module(crop[None, None].requires_grad_(), class_idx=0)
        coarse = (gradient * (seen - usual)).sum(dim=1, keepdim=True)
        maps.append(hooked.backbone.onto_crop(coarse.detach()))
    return torch.stack(maps).mean(0)


_METHODS: dict[str, Callable[[Sequence[nn.Module], Tensor, Tensor], Tensor]] = {
    "occlusion": _occlusion,
    "grad-cam": _grad_cam,
}


def check_method(method: str) -> None:
    if method not in _METHODS:
        raise SpectgradeError(f"Unknown --saliency '{method}'. {did_you_mean(method, _METHODS)}")


def saliency_map(
    method: str, networks: Sequence[nn.Module], crop: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    device = next(networks[0].parameters()).device
    scan, usual = (torch.from_numpy(np.array(array)).to(device) for array in (crop, normal))
    evidence = _METHODS[method](networks, scan, usual).cpu().numpy()
    return ndimage.gaussian_filter(evidence, 0.8).clip(0)
