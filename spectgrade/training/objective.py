"""The loss that a config names."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from spectgrade.config import Loss
from spectgrade.networks.base import Head
from spectgrade.networks.losses import SoftLabelLoss, WeightedKappaLoss


def objective(
    settings: Loss, head: Head, class_weights: np.ndarray | None
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of the head's features and the true ranks."""
    device = next(head.parameters()).device
    weight = None if class_weights is None else torch.from_numpy(class_weights)
    if settings.kind == "head":
        on_device = None if weight is None else weight.to(device)
        return lambda features, ranks: head.loss(features, ranks, on_device)
    losses: dict[str, Callable[[], nn.Module]] = {
        "cross-entropy": lambda: nn.NLLLoss(weight),
        "kappa": lambda: WeightedKappaLoss(
            head.n_grades, power=settings.kappa_power, weight=weight
        ),
        "soft-labels": lambda: SoftLabelLoss(
            head.n_grades,
            kind=settings.soft_labels,
            eta=settings.eta,
            power=settings.exponential_power,
            alpha=settings.triangular_alpha,
            weight=weight,
        ),
    }
    loss = losses[settings.kind]().to(device)
    return lambda features, ranks: loss(head(features), ranks)
