"""Storing networks, and asking them about a scan."""

from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch
from torch import nn

from spectgrade.config import Config
from spectgrade.networks.device import repeatable_kernels
from spectgrade.networks.grader import build_network


def weights_of(network: nn.Module) -> bytes:
    state = network.state_dict()
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()})


def network_from(weights: bytes, config: Config, n_grades: int, device: torch.device) -> nn.Module:
    with torch.random.fork_rng([]):  # Loading a model leaves the caller's random state alone.
        network = build_network(config, n_grades)
    network.load_state_dict(safetensors.torch.load(weights))
    return network.to(device).eval()


def log_probabilities(networks: Sequence[nn.Module], crop: np.ndarray) -> np.ndarray:
    """Averaged over the networks, and over the scan and its mirror image.

    Scans go through one at a time, so that no result depends on its batch mates.
    """
    scan = torch.from_numpy(crop).to(next(networks[0].parameters()).device)
    both_ways = torch.stack([scan, scan.flip(0)])
    with torch.inference_mode(), repeatable_kernels():
        votes = torch.cat([network(both_ways) for network in networks]).double()
        return votes.mean(dim=0).log_softmax(dim=0).cpu().numpy()
