"""The work on one fold. It holds only arrays and settings, so that any worker can do it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import safetensors.numpy

from spectgrade.config import Config
from spectgrade.model.ensemble import (
    in_chunks,
    log_probabilities,
    network_from,
    severities,
    weights_of,
)
from spectgrade.model.level import levelled
from spectgrade.model.saliency import occlusion
from spectgrade.networks.device import choose_device
from spectgrade.networks.folded import FoldedEnsemble, foldable
from spectgrade.training.fitting import fit_network
from spectgrade.training.history import History
from spectgrade.training.samples import Samples


@dataclass(frozen=True)
class HeldOut:
    """What a fold's network makes of the scans that it never saw, in the order of their rows."""

    log_q: np.ndarray
    unlevelled_log_q: np.ndarray
    """The same, as if their sites were unknown."""
    features: np.ndarray
    """Empty but for the first fold, whose are drawn."""
    maps: dict[int, np.ndarray]
    """Occlusion maps, by row."""


@dataclass(frozen=True)
class FoldWork:
    samples: Samples
    fold_of: np.ndarray
    gains: list[list[float | None]]
    """For each fold, every scan's gain as that fold's training scans give it."""
    normal: np.ndarray
    mapped_rows: np.ndarray
    config: Config
    device: str

    def train(self, fold: int) -> tuple[bytes, list[dict[str, float]]]:
        """The weights, and the training curve."""
        kept, held = (np.flatnonzero(part) for part in (self.fold_of != fold, self.fold_of == fold))
        history = History(self.crops(held, fold), self.samples.ranks[held])
        network = fit_network(
            replace(self.samples.take(kept), crops=self.crops(kept, fold)),
            self.config,
            choose_device(self.device),
            # A stream of its own, so that neither the workers nor an interruption change it.
            np.random.default_rng([self.config.training.seed, fold + 1]),
            history.record,
        )
        return weights_of(network), history.points

    def examine(self, trained: tuple[int, bytes]) -> HeldOut:
        fold, weights = trained
        device = choose_device(self.device)
        network = network_from(weights, self.config, self.samples.n_grades, device)
        if foldable(self.config.network):
            folded = FoldedEnsemble(self.config.network, [safetensors.numpy.load(weights)])
            log_q, scores = folded.log_probabilities, folded.severities
        else:
            log_q, scores = partial(log_probabilities, [network]), partial(severities, [network])
        rows = np.flatnonzero(self.fold_of == fold)
        crops = self.crops(rows, fold)
        features = np.empty(0)
        if fold == 0:
            features = in_chunks(network, network.features, crops).cpu().numpy()
        return HeldOut(
            np.array(list(map(log_q, crops))),
            np.array(list(map(log_q, self.samples.crops[rows]))),
            features,
            {
                row: occlusion(scores, crop, self.normal)
                for row, crop in zip(rows.tolist(), crops, strict=True)
                if row in self.mapped_rows
            },
        )

    def crops(self, rows: np.ndarray, fold: int) -> np.ndarray:
        return np.stack([levelled(self.samples.crops[row], self.gains[fold][row]) for row in rows])
