"""Storing networks, and asking them about a scan."""

from collections.abc import Callable, Sequence

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from spectgrade.config import Config
from spectgrade.networks.device import repeatably_on
from spectgrade.networks.grader import Grader

_CHUNK_VOXELS = 4_000_000


def weights_of(network: nn.Module) -> bytes:
    state = network.state_dict()
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()})


def network_from(weights: bytes, config: Config, n_grades: int, device: torch.device) -> Grader:
    # Loading a model leaves the caller's random state alone.
    with repeatably_on(device), torch.random.fork_rng([]):
        network = Grader(config, n_grades)
        network.load_state_dict(safetensors.torch.load(weights))
        return network.to(device).eval()


def in_chunks(network: Grader, part: Callable[[Tensor], Tensor], crops: np.ndarray) -> Tensor:
    """A part of a network applied to many crops, in evaluation mode and in bounded memory."""
    device, was_training = next(network.parameters()).device, network.training
    network.eval()
    with repeatably_on(device), torch.no_grad():
        chunks = torch.from_numpy(crops).split(max(1, _CHUNK_VOXELS // crops[0].size))
        output = torch.cat([part(chunk.to(device)) for chunk in chunks])
    network.train(was_training)
    return output


def log_probabilities(networks: Sequence[Grader], crop: np.ndarray) -> np.ndarray:
    """Averaged over the networks, and over the scan and its mirror image.

    Scans go through one at a time, so that no result depends on its batch mates.
    """
    device = next(networks[0].parameters()).device
    with repeatably_on(device), torch.inference_mode():
        scan = torch.from_numpy(crop).to(device)
        views = scan[None] if networks[0].backbone.symmetric else torch.stack([scan, scan.flip(0)])
        votes = torch.cat([network(views) for network in networks]).double()
        return votes.mean(dim=0).log_softmax(dim=0).cpu().numpy()


def severities(networks: Sequence[Grader], crops: np.ndarray) -> np.ndarray:
    """The networks' mean score of each crop."""

    def scores(network: Grader) -> Tensor:
        return network.head.severity(in_chunks(network, network.features, crops))

    with torch.no_grad():
        return torch.stack(list(map(scores, networks))).mean(dim=0).cpu().numpy()
