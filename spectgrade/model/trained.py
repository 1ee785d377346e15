"""A model folder, opened for grading."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.model.ensemble import in_chunks, log_probabilities, network_from
from spectgrade.model.manifest import damaged, normal_path, read_manifest, weights_path
from spectgrade.model.results import ScanResult, judged
from spectgrade.model.saliency import saliency_map
from spectgrade.networks.device import choose_device
from spectgrade.ordinal.decision import decision_costs
from spectgrade.settings import with_grading_changed
from spectgrade.storage.files import fingerprint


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
        self._networks = [
            network_from(
                _verified(weights_path(folder, fold), expected),
                config,
                len(stored.scale),
                choose_device(device),
            )
            for fold, expected in enumerate(stored.weights)
        ]
        self._normal = safetensors.numpy.load(_verified(normal_path(folder), stored.normal))["crop"]

    def grade(self, name: str, scan: PreparedScan) -> ScanResult:
        log_q = log_probabilities(self._networks, scan.crop)
        return judged(name, scan, log_q, self.manifest.calibration, self.manifest)

    def features(self, fold: int, crops: np.ndarray) -> np.ndarray:
        network = self._networks[fold]
        return in_chunks(network, network.features, crops).cpu().numpy().astype(float)

    def saliency(self, scan: PreparedScan, method: str) -> np.ndarray:
        return saliency_map(method, self._networks, scan.crop, self._normal)


def _verified(path: Path, expected: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise damaged(path) from error
    if fingerprint(content) != expected:
        raise damaged(path)
    return content
