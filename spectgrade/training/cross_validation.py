"""Training one network per fold: together the ensemble, apart an honest evaluation."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from spectgrade.cohort.cohort import Cohort
from spectgrade.config import Config
from spectgrade.model.calibration import Calibration
from spectgrade.model.folder import packed_crop, weights_name
from spectgrade.model.grading import grade_from_scores
from spectgrade.model.manifest import Manifest, library_versions
from spectgrade.model.model import Model
from spectgrade.model.site_profiles import SiteMatch, SiteProfile, mean_normal_crop
from spectgrade.ordinal.roc import expected_grade
from spectgrade.results.result import ScanResult
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint, write_bytes, write_json
from spectgrade.tasks import Progress
from spectgrade.training.batches import Samples
from spectgrade.training.fitting import fitting_cost
from spectgrade.training.fold_work import FoldWork, HeldOut
from spectgrade.training.sites import fit_profiles, site_names

_MAPPED_PER_GRADE = 12
_SIGNIFICANCE = 0.01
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

    def train(self, runner: Runner, own_device: torch.device, progress: Progress) -> Model:
        """Train and test each fold. Its weights go into the folder, from where a run resumes."""
        work, folds = self._work, self._folds
        cost = fitting_cost(work.samples, self.config, own_device)
        waiting = [fold for fold in folds if not (self.folder / weights_name(fold)).exists()]
        kept = len(folds) - len(waiting)
        progress(_TRAINING, kept, len(folds))
        trained = runner.as_finished(work.train, waiting, cost)
        for done, (index, (weights, curve)) in enumerate(trained, kept + 1):
            write_json(self.folder / self.curve_files()[waiting[index]], curve)
            write_bytes(self.folder / weights_name(waiting[index]), weights)
            progress(_TRAINING, done, len(folds))
        networks, cost = list(enumerate(self._weights)), replace(cost, seconds=cost.seconds / 4)
        self._held_out = list(runner.map(work.examine, networks, cost, "Testing folds", progress))
        return Model(self._manifest().with_fingerprint(), self._weights, self._normal_crop)

    def curve_files(self) -> list[str]:
        return [f"evaluation/curves/fold-{fold + 1}.json" for fold in self._folds]

    def out_of_fold_results(self, manifest: Manifest) -> list[ScanResult]:
        """Grade each fold with the calibration and the site profiles of the other folds."""
        calibrations = [self._calibrate(self._log_q, self.fold_of != fold) for fold in self._folds]
        results = []
        for row, (scan, fold) in enumerate(zip(self.cohort.scans, self.fold_of, strict=True)):
            match = SiteMatch(self._profiles[fold][row], calibrations[fold])
            results.append(grade_from_scores(scan, self._log_q[row], match, manifest))
        return results

    def curves(self) -> list[list[dict[str, float]]]:
        return [json.loads((self.folder / name).read_bytes()) for name in self.curve_files()]

    def saliency_by_grade(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Average each grade's crops and out-of-fold occlusion maps, over a sample of its scans."""
        maps = {row: one for fold in self._held_out for row, one in fold.maps.items()}
        means = []
        for rows in self._mapped_rows:
            crops = [self._work.crops(np.array([row]), self.fold_of[row])[0] for row in rows]
            means.append((np.mean(crops, axis=0), np.mean([maps[row] for row in rows], axis=0)))
        return means

    def held_out_features(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first network's features of the scans that it never saw, and their ranks."""
        return self._held_out[0].features, self.cohort.ranks[self.fold_of == 0]

    def _manifest(self) -> Manifest:
        cohort = self.cohort
        everything = np.arange(len(cohort.scans))
        pool, profiles = fit_profiles(cohort, everything)
        return Manifest(
            scale=cohort.scale.names,
            trained_on="simulated" if cohort.simulated else "user data",
            scans_per_grade=np.bincount(cohort.ranks).tolist(),
            data_fingerprint=cohort.fingerprint,
            versions=library_versions(),
            config=self.config,
            calibration=self._calibrate(self._unharmonised_log_q, everything),
            harmonised_calibration=self._calibrate(self._log_q, everything),
            training_range=pool.training_range,
            norms=pool.norms,
            profiles=profiles,
            normal=fingerprint(packed_crop(self._normal_crop)),
            weights=list(map(fingerprint, self._weights)),
            beats_chance=self._beats_chance(),
        )

    def _beats_chance(self) -> bool:
        """Whether the out-of-fold scores rise with the labels, over one scan per patient."""
        rows = self.cohort.one_per_patient
        scores, ranks = expected_grade(np.exp(self._log_q[rows])), self.cohort.ranks[rows]
        if not (np.ptp(scores) and np.ptp(ranks)):
            return False
        return bool(stats.spearmanr(scores, ranks, alternative="greater").pvalue < _SIGNIFICANCE)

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

    @cached_property
    def _mapped_rows(self) -> list[np.ndarray]:
        """The rows of each grade that get an occlusion map."""
        rng = np.random.default_rng(self.config.training.seed)
        return [
            rng.permutation(np.flatnonzero(self.cohort.ranks == grade))[:_MAPPED_PER_GRADE]
            for grade in range(len(self.cohort.scale))
        ]

    @cached_property
    def _profiles(self) -> list[list[SiteProfile]]:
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
        return [(self.folder / weights_name(fold)).read_bytes() for fold in self._folds]

    @cached_property
    def _log_q(self) -> np.ndarray:
        """What each scan's own fold's network, which never saw it, makes of it."""
        return self._by_row([fold.log_q for fold in self._held_out])

    @property
    def _unharmonised_log_q(self) -> np.ndarray:
        return self._by_row([fold.unharmonised_log_q for fold in self._held_out])

    def _by_row(self, by_fold: list[np.ndarray]) -> np.ndarray:
        values = np.empty((len(self.fold_of), len(self.cohort.scale)))
        for fold, own in enumerate(by_fold):
            values[self.fold_of == fold] = own
        return values
