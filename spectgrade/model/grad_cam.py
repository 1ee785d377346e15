"""Grad-CAM on the activations' departure from those of the mean normal scan.

On raw activations it can only mark uptake that is there, and so marks the healthy side.
The gradients are not averaged over space either, since the dense layer weighs each place apart.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from monai.visualize import GradCAM
from torch import Tensor, nn

from spectgrade.model.saliency import for_display
from spectgrade.networks.device import repeatably_on
from spectgrade.networks.grader import Grader


class _Severity(nn.Module):
    def __init__(self, network: Grader) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> Tensor:
        return self.network.head.severity(self.network.features(crops[:, 0]))[:, None]


def grad_cam(networks: Sequence[Grader], crop: np.ndarray, normal: np.ndarray) -> np.ndarray:
    device = next(networks[0].parameters()).device
    with repeatably_on(device):
        scan, usual = (torch.from_numpy(np.array(array)).to(device) for array in (crop, normal))
        maps = [_one_map(network, scan, usual) for network in networks]
        return for_display(torch.stack(maps).mean(0).cpu().numpy())


def _one_map(network: Grader, crop: Tensor, normal: Tensor) -> Tensor:
    hooked = copy.deepcopy(network)  # MONAI never removes its hooks.
    cam = GradCAM(_Severity(hooked).eval(), f"network.backbone.{hooked.backbone.last_map}")
    usual = cam.nn_module(normal[None, None].requires_grad_(), class_idx=0)[1][0]
    _, (seen,), (gradient,) = cam.nn_module(crop[None, None].requires_grad_(), class_idx=0)
    coarse = (gradient * (seen - usual)).sum(dim=1, keepdim=True)
    return hooked.backbone.onto_crop(coarse.detach())
