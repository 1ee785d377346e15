"""Training curves. They are only ever drawn: nothing is chosen or stopped by them."""

import numpy as np

from spectgrade.model.ensemble import in_chunks
from spectgrade.networks.grader import Grader

_POINTS = 12


class History:
    def __init__(self, held_out: np.ndarray, ranks: np.ndarray) -> None:
        self.points: list[dict[str, float]] = []
        self._crops, self._ranks = held_out, ranks
        self._losses: list[float] = []

    def record(self, network: Grader, loss: float, step: int, steps: int) -> None:
        self._losses.append(loss)
        if step * _POINTS // steps > (step - 1) * _POINTS // steps:
            recent, held_out = float(np.mean(self._losses)), self._held_out_loss(network)
            self.points.append({"step": step, "loss": recent, "held_out_loss": held_out})
            self._losses.clear()

    def _held_out_loss(self, network: Grader) -> float:
        """With every grade weighted alike, as in the training batches."""
        log_p = in_chunks(network, network, self._crops)
        losses = -log_p.cpu().numpy()[np.arange(len(self._ranks)), self._ranks]
        return float(np.average(losses, weights=1 / np.bincount(self._ranks)[self._ranks]))
