"""Training curves. They are only ever drawn: nothing is chosen or stopped by them."""

import numpy as np
import torch
from torch import nn

_POINTS = 12
_CHUNK = 128


class History:
    def __init__(self, held_out: np.ndarray, ranks: np.ndarray) -> None:
        self.points: list[dict[str, float]] = []
        self._crops, self._ranks = torch.from_numpy(held_out), ranks
        self._losses: list[float] = []

    def record(self, network: nn.Module, loss: float, step: int, steps: int) -> None:
        self._losses.append(loss)
        if step * _POINTS // steps > (step - 1) * _POINTS // steps:
            recent, held_out = float(np.mean(self._losses)), self._held_out_loss(network)
            self.points.append({"step": step, "loss": recent, "held_out_loss": held_out})
            self._losses.clear()

    @torch.no_grad()
    def _held_out_loss(self, network: nn.Module) -> float:
        """With every grade weighted alike, as in the training batches."""
        device = next(network.parameters()).device
        network.eval()
        log_p = torch.cat([network(chunk.to(device)) for chunk in self._crops.split(_CHUNK)])
        network.train()
        losses = -log_p.cpu().numpy()[np.arange(len(self._ranks)), self._ranks]
        return float(np.average(losses, weights=1 / np.bincount(self._ranks)[self._ranks]))
