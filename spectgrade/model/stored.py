"""A model folder's manifest and networks. torch is imported only if they or the job need it."""

from collections.abc import Mapping
from functools import cached_property, partial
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
from spectgrade.model.saliency import occlusion
from spectgrade.networks.folded import FoldedEnsemble, foldable
from spectgrade.ordinal.decision import decision_costs
from spectgrade.storage.files import StrPath, fingerprint

if TYPE_CHECKING:
    from spectgrade.networks.grader import Grader


class StoredModel:
    def __init__(
        self,
        name: StrPath,
        device: str,
        settings: Mapping[str, Any] | None = None,
        *,
        runs_elsewhere: bool = False,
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
        self.on_gpu = False
        if foldable(config.network) and device in ("auto", "cpu"):
            folds = list(map(safetensors.numpy.load, self._weights))
            self._folded = {
                gain is None: FoldedEnsemble(config.network, folds[stored.networks_for(gain)])
                for gain in (None, 1)
            }
        else:
            from spectgrade.networks.device import device_here

            # A bad device fails now, not at the first scan.
            self.on_gpu = device_here(device, runs_elsewhere=runs_elsewhere).type == "cuda"

    def log_probabilities(self, crop: np.ndarray, gain: float | None = None) -> np.ndarray:
        crop = levelled(crop, gain)
        if self._folded:
            return self._folded[gain is None].log_probabilities(crop)
        from spectgrade.model.ensemble import log_probabilities

        return log_probabilities(self._networks[self.manifest.networks_for(gain)], crop)

    def features(self, fold: int, crops: np.ndarray) -> np.ndarray:
        from spectgrade.model.ensemble import in_chunks

        network = self._networks[fold]
        return in_chunks(network, network.features, crops).cpu().numpy().astype(float)

    def saliency(self, scan: Scan, method: str) -> np.ndarray:
        gain = footing_of(self.manifest, scan.request.site, scan.identity).profile.gain
        crop = levelled(scan.crop, gain)
        if method == "occlusion" and self._folded:
            return occlusion(self._folded[gain is None].severities, crop, self.normal)
        from spectgrade.model.ensemble import severities

        networks = self._networks[self.manifest.networks_for(gain)]
        if method == "occlusion":
            return occlusion(partial(severities, networks), crop, self.normal)
        from spectgrade.model.grad_cam import grad_cam  # MONAI is slow to import.

        return grad_cam(networks, crop, self.normal)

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
