"""Training one network per fold: together the ensemble, apart an honest evaluation."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from scipy import stats

from spectgrade.cohort.cohort import Cohort
from spectgrade.config import Config
from spectgrade.model.calibration import Calibration
from spectgrade.model.grading import grade_from_scores
from spectgrade.model.level import mean_normal_crop
from spectgrade.model.manifest import (
    Manifest,
    add_fingerprint,
    library_versions,
    normal_path,
    weights_path,
)
from spectgrade.model.profiles import Footing, Profile
from spectgrade.model.results import ScanResult
from spectgrade.ordinal.roc import expected_grade
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint, write_bytes, write_json
from spectgrade.tasks import Progress
from spectgrade.training.fitting import fitting_cost
from spectgrade.training.fold_work import FoldWork, HeldOut
from spectgrade.training.samples import Samples
from spectgrade.training.sites import fit_profiles, site_names

_MAPPED_PER_GRADE = 12
_CHANCE_LEVEL = 0.01
_TRAINING = "Training folds"


class CrossValidation:
    def __init__(
        self, cohort: Cohort, fold_of: np.ndarray, config: Config, folder: Path, device: str
    ) -> None:
        self.cohort, self.fold_of, self.config, self.folder = cohort, fold_of, config, folder
        gains = [[profile.gain for profile in profiles] for profiles in self._profiles]
        mapped = np.concatenate(self._mapped_rows)
        self._work = FoldWork(
            Samples.of(cohort), fold_of, gains, self._normal_crop, mapped, config, device
        )
        self._held_out: list[HeldOut] = []

    def train(self, runner: Runner, own_device: torch.device, progress: Progress) -> None:
        """Folds whose weights are in the folder already are kept."""
        work, folds = self._work, self._folds
        cost = fitting_cost(work.samples, self.config, own_device)
        waiting = [fold for fold in folds if not weights_path(self.folder, fold).exists()]
        kept = len(folds) - len(waiting)
        progress(_TRAINING, kept, len(folds))
        trained = runner.as_finished(work.train, waiting, cost)
        for done, (index, (weights, history)) in enumerate(trained, kept + 1):
            write_json(self._history_path(waiting[index]), history)
            write_bytes(weights_path(self.folder, waiting[index]), weights)
            progress(_TRAINING, done, len(folds))
        networks, cost = list(enumerate(self._weights)), replace(cost, seconds=cost.seconds / 4)
        self._held_out = list(runner.map(work.examine, networks, cost, "Testing folds", progress))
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
        maps = {row: one for fold in self._held_out for row, one in fold.maps.items()}
        means = []
        for rows in self._mapped_rows:
            crops = [self._work.crops(np.array([row]), self.fold_of[row])[0] for row in rows]
            means.append((np.mean(crops, axis=0), np.mean([maps[row] for row in rows], axis=0)))
        return means

    def held_out_features(self) -> tuple[np.ndarray, np.ndarray]:
        """What the first fold's head sees of the scans that it never learned, and their ranks."""
        return self._held_out[0].features, self.cohort.ranks[self.fold_of == 0]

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

    @cached_property
    def _mapped_rows(self) -> list[np.ndarray]:
        """For each grade."""
        rng = np.random.default_rng(self.config.training.seed)
        return [
            rng.permutation(np.flatnonzero(self.cohort.ranks == grade))[:_MAPPED_PER_GRADE]
            for grade in range(len(self.cohort.scale))
        ]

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
    def _log_q(self) -> np.ndarray:
        """What each scan's own fold's network, which never saw it, makes of it."""
        return self._by_row([fold.log_q for fold in self._held_out])

    @property
    def _unlevelled_log_q(self) -> np.ndarray:
        return self._by_row([fold.unlevelled_log_q for fold in self._held_out])

    def _by_row(self, by_fold: list[np.ndarray]) -> np.ndarray:
        values = np.empty((len(self.fold_of), len(self.cohort.scale)))
        for fold, own in enumerate(by_fold):
            values[self.fold_of == fold] = own
        return values
