"""A model folder's manifest and networks. torch is imported only if they or the job need it."""

import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from spectgrade.config_files import with_grading_changed
from spectgrade.measurement.scan import Scan
from spectgrade.model.footing import footing_of
from spectgrade.model.format_1_scores import with_out_of_fold_scores
from spectgrade.model.level import levelled
from spectgrade.model.manifest import (
    damage_error,
    model_folder,
    normal_path,
    read_manifest,
    weights_path,
)
from spectgrade.networks.folded import FoldedEnsemble, foldable
from spectgrade.ordinal.decision import decision_costs
from spectgrade.storage.files import StrPath, fingerprint

if TYPE_CHECKING:
    from spectgrade.networks.grader import Grader


# torch's flags and random state belong to the process, so threads take turns with it.
_TORCH_IN_USE = threading.Lock()


class StoredModel:
    def __init__(
        self, name: StrPath, device: str, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.folder = folder = model_folder(name)
        stored = read_manifest(folder)
        config = with_grading_changed(stored.config, settings or {})
        if config.grading.rule == "sensitivity" and stored.format_version == 1:
            stored = with_out_of_fold_scores(stored, folder)
        self.manifest = stored.model_copy(update={"config": config})
        self.operating_points = self.manifest.operating_points
        decision_costs(  # Costs of the wrong size fail now, not at the first scan.
            config.grading.rule, np.array(stored.calibration.shares), config.grading.costs
        )
        self._device = device
        self._weights = [
            _verified(weights_path(folder, fold), expected)
            for fold, expected in enumerate(stored.weights)
        ]
        self.normal = safetensors.numpy.load(_verified(normal_path(folder), stored.normal))["crop"]
        self._folded: dict[bool, FoldedEnsemble] = {}
        if foldable(config.network) and device in ("auto", "cpu"):
            folds = list(map(safetensors.numpy.load, self._weights))
            self._folded = {
                gain is None: FoldedEnsemble(config.network, folds[stored.networks_for(gain)])
                for gain in (None, 1)
            }
        else:
            from spectgrade.networks.device import choose_device

            choose_device(device)  # So does an unusable device.

    def log_probabilities(self, crop: np.ndarray, gain: float | None = None) -> np.ndarray:
        crop = levelled(crop, gain)
        if self._folded:
            return self._folded[gain is None].log_probabilities(crop)
        from spectgrade.model.ensemble import log_probabilities

        with _TORCH_IN_USE:
            return log_probabilities(self._networks[self.manifest.networks_for(gain)], crop)

    def features(self, fold: int, crops: np.ndarray) -> np.ndarray:
        from spectgrade.model.ensemble import in_chunks

        network = self._networks[fold]
        return in_chunks(network, network.features, crops).cpu().numpy().astype(float)

    def saliency(self, scan: Scan, method: str) -> np.ndarray:
        from spectgrade.model.saliency import saliency_map

        gain = footing_of(self.manifest, scan.request.site, scan.identity).profile.gain
        networks = self._networks[self.manifest.networks_for(gain)]
        return saliency_map(method, networks, levelled(scan.crop, gain), self.normal)

    @cached_property
    def _networks(self) -> list["Grader"]:
        from spectgrade.model.ensemble import network_from
        from spectgrade.networks.device import choose_device

        config, device = self.manifest.config, choose_device(self._device)
        n_grades = len(self.manifest.scans_per_grade)  # `adapt` may have changed the scale.
        return [network_from(one, config, n_grades, device) for one in self._weights]


def _verified(path: Path, expected: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise damage_error(path) from error
    if fingerprint(content) != expected:
        raise damage_error(path)
    return content
