"""Training one network per fold: together the ensemble, apart an honest evaluation."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from spectgrade.cohort.dataset import Cohort
from spectgrade.config import Config
from spectgrade.model.calibration import Calibration
from spectgrade.model.ensemble import log_probabilities, network_from, weights_of
from spectgrade.model.familiarity import familiar_ranges
from spectgrade.model.manifest import Manifest, library_versions, sealed, weights_path
from spectgrade.model.results import ScanResult, judged
from spectgrade.storage.files import fingerprint, write_bytes
from spectgrade.tasks import Progress
from spectgrade.training.loop import fit_network


@dataclass(frozen=True)
class CrossValidation:
    cohort: Cohort
    fold_of: np.ndarray
    config: Config

    def run(
        self, folder: Path, device: torch.device, progress: Progress
    ) -> tuple[Manifest, list[ScanResult]]:
        """The model and its out-of-fold grades. Folds whose weights are in `folder` are kept."""
        cohort = self.cohort
        log_q = np.empty((len(cohort.scans), len(cohort.scale)))
        fingerprints = []
        for fold in range(self.config.training.folds):
            path = weights_path(folder, fold)
            if not path.exists():
                write_bytes(path, self._train_fold(fold, device, progress))
            weights = path.read_bytes()
            fingerprints.append(fingerprint(weights))
            network = network_from(weights, self.config, len(cohort.scale), device)
            for index in np.flatnonzero(self.fold_of == fold):
                log_q[index] = log_probabilities([network], cohort.scans[index].crop)
        manifest = sealed(
            Manifest(
                scale=cohort.scale.names,
                trained_on="simulated" if cohort.simulated else "user data",
                scans_per_grade=np.bincount(cohort.ranks).tolist(),
                data_fingerprint=cohort.fingerprint,
                versions=library_versions(),
                config=self.config,
                calibration=self._calibrate(log_q, cohort.ranks),
                familiar=familiar_ranges(cohort.scans),
                weights=fingerprints,
            )
        )
        return manifest, self._out_of_fold_results(log_q, manifest)

    def _train_fold(self, fold: int, device: torch.device, progress: Progress) -> bytes:
        kept = np.flatnonzero(self.fold_of != fold)
        network = fit_network(
            [self.cohort.scans[index] for index in kept],
            self.cohort.ranks[kept],
            len(self.cohort.scale),
            self.config,
            device,
            # A stream of its own, so that a resumed run equals an unbroken one.
            np.random.default_rng([self.config.training.seed, fold + 1]),
            partial(progress, f"Training fold {fold + 1} of {self.config.training.folds}"),
        )
        return weights_of(network)

    def _calibrate(self, log_q: np.ndarray, ranks: np.ndarray) -> Calibration:
        rebalanced = self.config.rebalancing.method != "none"
        coverage = self.config.grading.coverage
        return Calibration.fit(log_q, ranks, rebalanced=rebalanced, coverage=coverage)

    def _out_of_fold_results(self, log_q: np.ndarray, manifest: Manifest) -> list[ScanResult]:
        """Each fold is calibrated on the other folds, never on its own labels."""
        cohort = self.cohort
        calibrations = [
            self._calibrate(log_q[self.fold_of != fold], cohort.ranks[self.fold_of != fold])
            for fold in range(self.config.training.folds)
        ]
        return [
            judged(file.name, scan, scan_log_q, calibrations[fold], manifest)
            for file, scan, scan_log_q, fold in zip(
                cohort.files, cohort.scans, log_q, self.fold_of, strict=True
            )
        ]
