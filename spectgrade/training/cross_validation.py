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
from spectgrade.model.gains import mean_normal_crop
from spectgrade.model.grading import grade_from_evidence
from spectgrade.model.manifest import Manifest, library_versions
from spectgrade.model.model import Model
from spectgrade.model.ratio_model import Evidence, RatioModels
from spectgrade.model.site_profiles import SiteMatch, SiteProfile
from spectgrade.ordinal.roc import expected_grade
from spectgrade.results.result import ScanResult
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint, write_bytes, write_json
from spectgrade.tasks import Progress
from spectgrade.training.batches import Samples
from spectgrade.training.fitting import fit_ratio_models, fitting_cost
from spectgrade.training.fold_work import FoldWork, HeldOut
from spectgrade.training.sites import audit_sites, fit_profiles, site_names

_MAPPED_PER_GRADE = 12
_SIGNIFICANCE = 0.01
_TRAINING = "Training folds"


class CrossValidation:
    def __init__(
        self,
        cohort: Cohort,
        fold_of: np.ndarray,
        config: Config,
        folder: Path,
        device: str,
        *,
        audit: bool,
    ) -> None:
        self.audit = audit
        self.outliers = audit_sites(cohort, np.arange(len(fold_of))) if audit else {}
        self.cohort, self.fold_of, self.config, self.folder = cohort, fold_of, config, folder
        gains = [[profile.gains.network for profile in profiles] for profiles in self._profiles]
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

    def out_of_fold_results(self, manifest: Manifest) -> dict[str, list[ScanResult]]:
        """Grade each scan by the model and, if it has two parts, by each of them alone."""
        graders = {"model": self._evidence}
        if self._evidence.ratios is not None:
            graders["network alone"] = Evidence(self._evidence.network)
            graders["ratios alone"] = Evidence(self._evidence.ratios)
        return {name: self._graded(evidence, manifest) for name, evidence in graders.items()}

    def _graded(self, evidence: Evidence, manifest: Manifest) -> list[ScanResult]:
        """Grade each fold with the calibration and the site profiles of the other folds."""
        calibrations = [
            self._calibrate(evidence.log_q, self.fold_of != fold) for fold in self._folds
        ]
        results = []
        for row, (scan, fold) in enumerate(zip(self.cohort.scans, self.fold_of, strict=True)):
            match = SiteMatch(self._profiles[fold][row], calibrations[fold])
            results.append(grade_from_evidence(scan, evidence.of_scan(row), match, manifest))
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
        pool, profiles = fit_profiles(cohort, everything, audit=self.audit)
        return Manifest(
            scale=cohort.scale.names,
            trained_on="simulated" if cohort.simulated else "user data",
            scans_per_grade=np.bincount(cohort.ranks).tolist(),
            data_fingerprint=cohort.fingerprint,
            versions=library_versions(),
            config=self.config,
            calibration=self._calibrate(self._unharmonised.log_q, everything),
            harmonised_calibration=self._calibrate(self._evidence.log_q, everything),
            training_range=pool.training_range,
            norms=pool.norms,
            baseline=pool.baseline,
            profiles=profiles,
            normal=fingerprint(packed_crop(self._normal_crop)),
            weights=list(map(fingerprint, self._weights)),
            beats_chance=self._beats_chance(),
            ratio_models=self._ratio_models(everything, _each_scans(cohort, pool, profiles)),
        )

    def _beats_chance(self) -> bool:
        """Whether the out-of-fold scores rise with the labels, over one scan per patient."""
        rows = self.cohort.one_per_patient
        scores, ranks = expected_grade(np.exp(self._evidence.log_q[rows])), self.cohort.ranks[rows]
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
        return [
            _each_scans(
                self.cohort,
                *fit_profiles(self.cohort, np.flatnonzero(self.fold_of != fold), audit=self.audit),
            )
            for fold in self._folds
        ]

    def _ratio_models(self, rows: np.ndarray, profiles: list[SiteProfile]) -> RatioModels | None:
        if not self.config.ratios.weight:
            return None
        gains = np.array([profiles[row].gain or 1 for row in rows])
        return fit_ratio_models(self._work.samples.take(rows), gains, self.config)

    @cached_property
    def _ratio_models_by_fold(self) -> list[RatioModels | None]:
        return [
            self._ratio_models(np.flatnonzero(self.fold_of != fold), self._profiles[fold])
            for fold in self._folds
        ]

    @cached_property
    def _normal_crop(self) -> np.ndarray:
        normals = self.cohort.normals(np.arange(len(self.cohort.scans)), self.outliers)
        return mean_normal_crop([scan.crop for scan in normals])

    @cached_property
    def _weights(self) -> list[bytes]:
        return [(self.folder / weights_name(fold)).read_bytes() for fold in self._folds]

    @cached_property
    def _evidence(self) -> Evidence:
        """What each scan's own fold, which never saw it, makes of it."""
        gains = [self._profiles[fold][row].gain for row, fold in enumerate(self.fold_of)]
        return self._joined([fold.log_q for fold in self._held_out], gains)

    @property
    def _unharmonised(self) -> Evidence:
        unknown: list[float | None] = [None] * len(self.fold_of)
        return self._joined([fold.unharmonised_log_q for fold in self._held_out], unknown)

    def _joined(self, by_fold: list[np.ndarray], gains: list[float | None]) -> Evidence:
        network, ratios = np.empty((len(self.fold_of), len(self.cohort.scale))), []
        for fold, own in enumerate(by_fold):
            network[self.fold_of == fold] = own
        for fold, own, gain in zip(self.fold_of, self._work.samples.ratios, gains, strict=True):
            if models := self._ratio_models_by_fold[fold]:
                ratios.append(models.log_probabilities(own, gain))
        return Evidence(network, np.array(ratios) if ratios else None, self.config.ratios.weight)


def _each_scans(cohort: Cohort, pool: SiteProfile, sites: list[SiteProfile]) -> list[SiteProfile]:
    by_site = {profile.site: profile for profile in sites}
    return [by_site.get(name, pool) for name in site_names(cohort)]
