"""A model folder, opened for grading. torch is imported only if the model or the job needs it."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.model.manifest import damaged, normal_path, read_manifest, weights_path
from spectgrade.model.results import ScanResult, judged
from spectgrade.networks.folded import FoldedEnsemble, foldable
from spectgrade.ordinal.decision import decision_costs
from spectgrade.settings import with_grading_changed
from spectgrade.storage.files import fingerprint

if TYPE_CHECKING:
    from spectgrade.networks.grader import Grader


class TrainedModel:
    def __init__(
        self, folder: Path, device: str, settings: Mapping[str, Any] | None = None
    ) -> None:
        stored = read_manifest(folder)
        config = with_grading_changed(stored.config, settings or {})
        self.manifest = stored.model_copy(update={"config": config})
        decision_costs(
            config.grading.rule, np.array(stored.calibration.shares), config.grading.costs
        )
        self._device = device
        self._weights = [
            _verified(weights_path(folder, fold), expected)
            for fold, expected in enumerate(stored.weights)
        ]
        self._normal = safetensors.numpy.load(_verified(normal_path(folder), stored.normal))["crop"]
        self._log_probabilities = self._ensemble()

    def grade(self, name: str, scan: PreparedScan) -> ScanResult:
        log_q = self._log_probabilities(scan.crop)
        return judged(name, scan, log_q, self.manifest.calibration, self.manifest)

    def features(self, fold: int, crops: np.ndarray) -> np.ndarray:
        from spectgrade.model.ensemble import in_chunks

        network = self._networks[fold]
        return in_chunks(network, network.features, crops).cpu().numpy().astype(float)

    def saliency(self, scan: PreparedScan, method: str) -> np.ndarray:
        from spectgrade.model.saliency import saliency_map

        return saliency_map(method, self._networks, scan.crop, self._normal)

    def _ensemble(self) -> Callable[[np.ndarray], np.ndarray]:
        settings = self.manifest.config.network
        if foldable(settings) and self._device in ("auto", "cpu"):
            folds = list(map(safetensors.numpy.load, self._weights))
            return FoldedEnsemble(settings, folds).log_probabilities
        from spectgrade.model.ensemble import log_probabilities

        return partial(log_probabilities, self._networks)

    @cached_property
    def _networks(self) -> list["Grader"]:
        from spectgrade.model.ensemble import network_from
        from spectgrade.networks.device import choose_device

        config, device = self.manifest.config, choose_device(self._device)
        return [
            network_from(one, config, len(self.manifest.scale), device) for one in self._weights
        ]


def _verified(path: Path, expected: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise damaged(path) from error
    if fingerprint(content) != expected:
        raise damaged(path)
    return content
