"""Fitting one network."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from spectgrade.config import Config
from spectgrade.errors import SpectgradeError
from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.networks.device import repeatable_kernels
from spectgrade.networks.grader import build_network
from spectgrade.training.augmentation import augment
from spectgrade.training.batches import BatchSource

# The cloglog link's tail is exponential, and one far-off scan must not wreck the weights.
_MAX_GRADIENT_NORM = 5.0
_WARM_UP_SHARE = 0.1


def fit_network(
    scans: Sequence[PreparedScan],
    ranks: np.ndarray,
    n_grades: int,
    config: Config,
    device: torch.device,
    rng: np.random.Generator,
    on_step: Callable[[nn.Module, float, int, int], None],
) -> nn.Module:
    """Runs a fixed schedule with no early stopping, so no held-out scan shapes the network."""
    settings = config.training
    steps = max(settings.min_steps, math.ceil(settings.epochs * len(scans) / settings.batch_size))
    batches = BatchSource(scans, ranks, config)
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), repeatable_kernels():
        torch.manual_seed(int(rng.integers(2**63)))
        network = build_network(config, n_grades).to(device)
        optimiser = _optimiser(network, config)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _pace(step, steps))
        for step in range(steps):
            batch = batches.draw(settings.batch_size, rng)
            crops = augment(
                torch.from_numpy(batch.crops).to(device),
                batch.lost_noise,
                config.augmentation,
                config.preprocessing.voxel_mm,
                rng,
            )
            loss = nn.functional.nll_loss(network(crops), torch.from_numpy(batch.ranks).to(device))
            if not loss.isfinite():
                raise SpectgradeError("Training diverged. Lower training.learning_rate.")
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            optimiser.step()
            schedule.step()
            on_step(network, loss.item(), step + 1, steps)
    return network.eval()


def _optimiser(network: nn.Module, config: Config) -> torch.optim.Optimizer:
    # Decay would pull the thresholds together, so only kernels and matrices get it.
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    offsets = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": offsets, "weight_decay": 0}]
    return torch.optim.AdamW(
        groups,
        lr=config.training.learning_rate,
        weight_decay=config.training.weight_decay,
    )


def _pace(step: int, steps: int) -> float:
    """The share of the learning rate: a linear warm-up into a cosine decay."""
    warm_up = min(1, (step + 1) / (_WARM_UP_SHARE * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
