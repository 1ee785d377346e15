"""Drawing rebalanced batches from one fold's training scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.config import Config
from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.ordinal.frontier import frontier_distribution
from spectgrade.training.pairing import pairing_features, scan_graph, side_matched_crops


@dataclass(frozen=True)
class Batch:
    crops: np.ndarray
    ranks: np.ndarray
    lost_noise: np.ndarray
    """The share of each crop's noise variance that blending averaged away."""


class BatchSource:
    """Stores the graph's edges rather than synthetic volumes, so every blend is a new one."""

    def __init__(self, scans: Sequence[PreparedScan], ranks: np.ndarray, config: Config) -> None:
        settings = config.rebalancing
        self._ranks = ranks
        self._counts = np.bincount(ranks)
        weights = np.ones(len(ranks)) if settings.method == "none" else 1 / self._counts[ranks]
        self._chances = weights / weights.sum()
        self._frontier = frontier_distribution(settings.frontier, settings.quantiles)
        if settings.method == "ogo-sp":
            self._crops = side_matched_crops(scans)
            self._graph = scan_graph(pairing_features(self._crops, config), ranks, config)
            self._grades_to_blend = list(self._graph.edges)
        else:
            self._crops = np.stack([scan.crop for scan in scans])
            self._grades_to_blend = []

    def draw(self, size: int, rng: np.random.Generator) -> Batch:
        anchors = rng.choice(len(self._ranks), size, p=self._chances)
        ranks, partners, deltas = self._ranks[anchors], anchors.copy(), np.zeros(size, np.float32)
        # As if each grade had been filled up to the largest with synthetic scans.
        synthetic = rng.random(size) >= self._counts[ranks] / self._counts.max()
        for grade in self._grades_to_blend:
            slots = np.flatnonzero(synthetic & (ranks == grade))
            blends = self._graph.draw(grade, len(slots), self._frontier, rng)
            anchors[slots], partners[slots] = blends.anchors, blends.partners
            deltas[slots] = blends.deltas
        start = self._crops[anchors]
        crops = start + deltas[:, None, None, None] * (self._crops[partners] - start)
        return Batch(crops, ranks, 2 * deltas * (1 - deltas))
