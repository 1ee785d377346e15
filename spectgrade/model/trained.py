"""A model folder, opened for grading."""

from pathlib import Path

from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.model.ensemble import log_probabilities, network_from
from spectgrade.model.manifest import damaged, read_manifest, weights_path
from spectgrade.model.results import ScanResult, judged
from spectgrade.networks.device import choose_device
from spectgrade.storage.files import fingerprint


class TrainedModel:
    def __init__(self, folder: Path, device: str) -> None:
        self.manifest = manifest = read_manifest(folder)
        self._networks = [
            network_from(
                _verified(weights_path(folder, fold), expected),
                manifest.config,
                len(manifest.scale),
                choose_device(device),
            )
            for fold, expected in enumerate(manifest.weights)
        ]

    def grade(self, name: str, scan: PreparedScan) -> ScanResult:
        log_q = log_probabilities(self._networks, scan.crop)
        return judged(name, scan, log_q, self.manifest.calibration, self.manifest)


def _verified(path: Path, expected: str) -> bytes:
    try:
        weights = path.read_bytes()
    except OSError as error:
        raise damaged(path) from error
    if fingerprint(weights) != expected:
        raise damaged(path)
    return weights
