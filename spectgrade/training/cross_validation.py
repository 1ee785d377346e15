"""Training one network per fold: together the ensemble, apart an honest evaluation."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from scipy import stats

from spectgrade.cohort.cohort import Cohort
from spectgrade.config import Config
from spectgrade.model.calibration import Calibration
from spectgrade.model.ensemble import in_chunks, log_probabilities, network_from, weights_of
from spectgrade.model.grading import grade_from_scores
from spectgrade.model.level import levelled, mean_normal_crop
from spectgrade.model.manifest import (
    Manifest,
    add_fingerprint,
    library_versions,
    normal_path,
    weights_path,
)
from spectgrade.model.profiles import Footing, Profile
from spectgrade.model.results import ScanResult
from spectgrade.model.saliency import saliency_map
from spectgrade.networks.grader import Grader
from spectgrade.ordinal.roc import expected_grade
from spectgrade.storage.files import fingerprint, write_bytes, write_json
from spectgrade.tasks import Progress
from spectgrade.training.fitting import fit_network
from spectgrade.training.history import History
from spectgrade.training.samples import Samples
from spectgrade.training.sites import fit_profiles, site_names

_MAPPED_PER_GRADE = 12
_CHANCE_LEVEL = 0.01


@dataclass(frozen=True)
class CrossValidation:
    cohort: Cohort
    fold_of: np.ndarray
    config: Config
    folder: Path
    device: torch.device

    def train(self, progress: Progress) -> None:
        """Folds whose weights are in the folder already are kept."""
        for fold in self._folds:
            if not weights_path(self.folder, fold).exists():
                self._train_fold(fold, progress)
        write_bytes(normal_path(self.folder), safetensors.numpy.save({"crop": self._normal_crop}))

    def files(self) -> list[str]:
        """What `train` writes, relative to the folder."""
        paths = [normal_path(self.folder)]
        for fold in self._folds:
            paths += [weights_path(self.folder, fold), self._history_path(fold)]
        return [path.relative_to(self.folder).as_posix() for path in paths]

    def manifest(self) -> Manifest:
        cohort = self.cohort
        everything = np.arange(len(cohort.scans))
        pool, profiles = fit_profiles(cohort, everything)
        return add_fingerprint(
            Manifest(
                scale=cohort.scale.names,
                trained_on="simulated" if cohort.simulated else "user data",
                scans_per_grade=np.bincount(cohort.ranks).tolist(),
                data_fingerprint=cohort.fingerprint,
                versions=library_versions(),
                config=self.config,
                calibration=self._calibrate(self._unlevelled_log_q, everything),
                levelled_calibration=self._calibrate(self._log_q, everything),
                familiar=pool.familiar,
                norms=pool.norms,
                profiles=profiles,
                normal=fingerprint(normal_path(self.folder).read_bytes()),
                weights=list(map(fingerprint, self._weights)),
                beats_chance=self._beats_chance(),
            )
        )

    def out_of_fold_results(self, manifest: Manifest) -> list[ScanResult]:
        """Each fold gets its calibration, levels, norms and ranges from the other folds."""
        calibrations = [self._calibrate(self._log_q, self.fold_of != fold) for fold in self._folds]
        results = []
        for row, (scan, fold) in enumerate(zip(self.cohort.scans, self.fold_of, strict=True)):
            footing = Footing(self._profiles[fold][row], calibrations[fold])
            results.append(grade_from_scores(scan, self._log_q[row], footing, manifest))
        return results

    def histories(self) -> list[list[dict[str, float]]]:
        return [json.loads(self._history_path(fold).read_bytes()) for fold in self._folds]

    def saliency_by_grade(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each grade's mean crop and mean out-of-fold occlusion map, over a sample of its scans."""
        rng, means = np.random.default_rng(self.config.training.seed), []
        for grade in range(len(self.cohort.scale)):
            sample = rng.permutation(np.flatnonzero(self.cohort.ranks == grade))[:_MAPPED_PER_GRADE]
            crops = np.stack([self._held_out_crop(row) for row in sample])
            maps = [
                saliency_map("occlusion", [self._networks[fold]], crop, self._normal_crop)
                for crop, fold in zip(crops, self.fold_of[sample], strict=True)
            ]
            means.append((crops.mean(axis=0), np.mean(maps, axis=0)))
        return means

    def held_out_features(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """What one fold's head sees of the scans that it was not trained on, and their ranks."""
        rows, network = np.flatnonzero(self.fold_of == fold), self._networks[fold]
        features = in_chunks(network, network.features, self._crops(rows, fold))
        return features.cpu().numpy(), self.cohort.ranks[rows]

    def _train_fold(self, fold: int, progress: Progress) -> None:
        kept, held = (np.flatnonzero(part) for part in (self.fold_of != fold, self.fold_of == fold))
        history = History(self._crops(held, fold), self.cohort.ranks[held])

        def on_step(network: Grader, loss: float, step: int, steps: int) -> None:
            history.record(network, loss, step, steps)
            progress(f"Training fold {fold + 1} of {len(self._folds)}", step, steps)

        network = fit_network(
            replace(Samples.of(self.cohort, kept), crops=self._crops(kept, fold)),
            self.config,
            self.device,
            # A stream of its own, so that a resumed run equals an unbroken one.
            np.random.default_rng([self.config.training.seed, fold + 1]),
            on_step,
        )
        write_json(self._history_path(fold), history.points)
        write_bytes(weights_path(self.folder, fold), weights_of(network))

    def _beats_chance(self) -> bool:
        """Whether the out-of-fold scores rise with the labels, over one scan per patient."""
        rows = self.cohort.one_per_patient
        scores, ranks = expected_grade(np.exp(self._log_q[rows])), self.cohort.ranks[rows]
        if not (np.ptp(scores) and np.ptp(ranks)):
            return False
        return bool(stats.spearmanr(scores, ranks, alternative="greater").pvalue < _CHANCE_LEVEL)

    def _calibrate(self, log_q: np.ndarray, rows: np.ndarray) -> Calibration:
        return Calibration.fit(
            log_q[rows],
            self.cohort.ranks[rows],
            rebalanced=self.config.rebalancing.method != "none",
            coverage=self.config.grading.coverage,
            patients=self.cohort.patients[rows],
        )

    @property
    def _folds(self) -> range:
        return range(self.config.training.folds)

    def _history_path(self, fold: int) -> Path:
        return self.folder / "evaluation" / "curves" / f"fold-{fold + 1}.json"

    def _crops(self, rows: np.ndarray, fold: int) -> np.ndarray:
        """At the level that this fold's training scans give each site."""
        scans, profiles = self.cohort.scans, self._profiles[fold]
        return np.stack([levelled(scans[row].crop, profiles[row].gain) for row in rows])

    def _held_out_crop(self, row: int) -> np.ndarray:
        return self._crops(np.array([row]), self.fold_of[row])[0]

    @cached_property
    def _profiles(self) -> list[list[Profile]]:
        """For each fold, every scan's profile as that fold's training scans have it."""
        names, by_fold = site_names(self.cohort), []
        for fold in self._folds:
            pool, profiles = fit_profiles(self.cohort, np.flatnonzero(self.fold_of != fold))
            by_site = {profile.site: profile for profile in profiles}
            by_fold.append([by_site.get(name, pool) for name in names])
        return by_fold

    @cached_property
    def _normal_crop(self) -> np.ndarray:
        normals = self.cohort.normals(np.arange(len(self.cohort.scans)))
        return mean_normal_crop([scan.crop for scan in normals])

    @cached_property
    def _weights(self) -> list[bytes]:
        return [weights_path(self.folder, fold).read_bytes() for fold in self._folds]

    @cached_property
    def _networks(self) -> list[Grader]:
        n_grades = len(self.cohort.scale)
        return [network_from(one, self.config, n_grades, self.device) for one in self._weights]

    @cached_property
    def _log_q(self) -> np.ndarray:
        """What each scan's own fold's network, which never saw it, makes of it."""
        return self._out_of_fold(map(self._held_out_crop, range(len(self.fold_of))))

    @property
    def _unlevelled_log_q(self) -> np.ndarray:
        """The same, as if its site were unknown."""
        return self._out_of_fold(scan.crop for scan in self.cohort.scans)

    def _out_of_fold(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        pairs = zip(crops, self.fold_of, strict=True)
        return np.array([log_probabilities([self._networks[fold]], crop) for crop, fold in pairs])
