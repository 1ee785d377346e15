"""Adapting a model on labelled scans: the camera's gain and norms, and the readers' thresholds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.cohort.label import site_key
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.config import Grading
from spectgrade.config_files import with_grading_changed
from spectgrade.errors import SpectgradeError, did_you_mean, first_few
from spectgrade.measurement.scan import Scan
from spectgrade.model.audit import copies_among, find_outliers
from spectgrade.model.calibration import Thresholds, of_abnormal_patients
from spectgrade.model.gains import ADAPTED_MARGIN, LEAST_NORMALS_FOR_GAIN, Gains
from spectgrade.model.grading import grade_from_evidence
from spectgrade.model.manifest import AdaptationScores, AdaptationStep, Manifest
from spectgrade.model.model import Model
from spectgrade.model.norms import LEAST_NORMALS, Norms
from spectgrade.model.site_profiles import SiteMatch, SiteProfile, named_profile
from spectgrade.ordinal.metrics import amae, confusion_matrix
from spectgrade.results.result import ScanResult
from spectgrade.tasks import Progress

log = logging.getLogger(__name__)

WHAT_COUNTS_BUY = (
    f"{LEAST_NORMALS_FOR_GAIN} normals give the camera's gain and what its scans look like. "
    f"{LEAST_NORMALS} normals give z-scores. A few scans of each grade, 8 or more in all, give "
    "your readers' thresholds."
)
_LEAST_GRADED = 8
_LEAST_ABNORMAL = 3
# Thresholds that are fitted too make up for a rough gain.
_LEAST_NORMALS_WITH_THRESHOLDS = 2
_FOLDS = 5

_LEAST_NORMALS_TO_REFUSE = 4
_SURELY_ABNORMAL, _SUSPECT, _USUAL_DOUBT = 0.9, 0.35, 0.2
# Corrections for scatter and attenuation move the ratios by up to a half, and blur adds to that.
_LARGEST_GAIN = 2.0
_LOOKS_ABNORMAL = "The model finds it abnormal by its shape."


@dataclass(frozen=True)
class Adaptation:
    model: Model
    cohort: Cohort
    site: str
    audit: bool = True

    def run(self) -> tuple[SiteProfile, AdaptationStep]:
        self._check_counts()
        self._check_normals()
        cohort, parent, profile = self.cohort, self.model.manifest, self.profile(self._rows)
        results = self._cross_validated(with_profile(parent, profile, cohort.scale.names))
        step = AdaptationStep(
            parent=parent.fingerprint,
            site=self.site,
            scale=cohort.scale.names,
            scans_per_grade=np.bincount(cohort.ranks, minlength=len(cohort.scale)).tolist(),
            simulated=cohort.simulated,
            data_fingerprint=cohort.fingerprint,
            fitted=profile.fitted,
            before=self._results(
                list(map(self.model.grade, cohort.scans)), comparable=not self._new_scale
            ),
            after=self._results(results, comparable=True),
        )
        return self._with_operating_points(profile, results), step

    def _check_counts(self) -> None:
        normals = len(self.cohort.normals(self._rows, self.outliers))
        doubted = len(self.cohort.normals(self._rows)) - normals
        if self._fits_thresholds:
            return
        if self._new_scale or normals + min(doubted, 2) < LEAST_NORMALS_FOR_GAIN:
            others = len(np.unique(self.cohort.patients[self.cohort.ranks > 0]))
            scale = " A --scale of your own needs those." if self._new_scale else ""
            left_out = [f"{name}: {reason}" for name, reason in self.outliers.items()]
            named = f" Left out were {first_few(left_out, 3, ' ')}" if left_out else ""
            raise SpectgradeError(
                f"There are usable scans of {normals} normal and {others} other patients, which "
                f"is too few. {WHAT_COUNTS_BUY}{scale}{named}"
            )

    def _check_normals(self) -> None:
        """Refuse normals of which most look abnormal, whether or not the gain makes up for it."""
        normals = self.cohort.normals(self._rows)
        if not self.audit or len(normals) < _LEAST_NORMALS_TO_REFUSE:
            return
        gains = Gains.of(normals, self.model.normal)
        abnormal = [
            scan.name
            for scan in normals
            if self._p_abnormal[scan.name] > _SURELY_ABNORMAL
            and ((gains.ratios or 1) > _LARGEST_GAIN or self._p_abnormal_at(scan, gains) > 0.5)
        ]
        if len(abnormal) > len(normals) / 2:
            raise SpectgradeError(
                f"{len(abnormal)} of the {len(normals)} scans that are labelled normal look "
                f"abnormal ({first_few(abnormal, 3)}). A model adapted on them would call disease "
                "normal. Check the labels. If they are right, add --no-audit."
            )

    @cached_property
    def outliers(self) -> dict[str, str]:
        """The copies, and the normals that do not look so, each with its reason."""
        return self._outliers_among(self._rows) | copies_among(self.cohort.scans)

    def _outliers_among(self, rows: np.ndarray) -> dict[str, str]:
        normals = self.cohort.normals(rows)
        if not (self.audit and normals):
            return {}
        doubts = {scan.name: self._p_abnormal[scan.name] for scan in normals}
        # The model has a say only on a camera whose normals it mostly calls normal.
        is_apt = np.median(list(doubts.values())) < _USUAL_DOUBT
        suspects = {name: _LOOKS_ABNORMAL for name, p in doubts.items() if is_apt and p > _SUSPECT}
        return find_outliers(normals, suspects)

    @cached_property
    def _p_abnormal(self) -> dict[str, float]:
        """By the normals' shapes, since their camera's gain is still to be found."""
        normals = (self.cohort.scans[row] for row in np.flatnonzero(self.cohort.ranks == 0))
        return {scan.name: self._p_abnormal_at(scan, Gains()) for scan in normals}

    def _p_abnormal_at(self, scan: Scan, gains: Gains) -> float:
        calibration = self.model.manifest.calibration_at(gains)
        return float(calibration.probabilities(self.model.evidence(scan, gains).log_q)[1:].sum())

    def profile(self, rows: np.ndarray) -> SiteProfile:
        """Fit the camera's profile to these rows alone, with an audit of their own."""
        cohort, parent = self.cohort, self.model.manifest
        outliers = self._outliers_among(rows)
        scans, normals = [cohort.scans[row] for row in rows], cohort.normals(rows, outliers)
        gains = Gains()
        if len(normals) >= _LEAST_NORMALS_WITH_THRESHOLDS:
            gains = Gains.of(normals, self.model.normal)
        profile = SiteProfile.fit(self.site, scans, gains, parent.training_range)
        norms = Norms.fit(normals, len(outliers))
        profile = profile.model_copy(update={"norms": norms, "gain_margin": ADAPTED_MARGIN})
        if not self._fits_thresholds:
            return profile.model_copy(update={"thresholds": earlier_thresholds(parent, self.site)})
        rows = np.array([row for row in rows if cohort.scans[row].name not in outliers])
        log_q = np.array(
            [self.model.evidence(cohort.scans[at], profile.gains).log_q for at in rows]
        )
        prior = Thresholds.like(parent.calibration_for(profile), log_q)
        votes = np.eye(len(cohort.scale))[cohort.ranks] if cohort.votes is None else cohort.votes
        thresholds = prior.refitted(log_q, votes[rows])
        return profile.model_copy(update={"thresholds": thresholds})

    def _cross_validated(self, adapted: Manifest) -> list[ScanResult]:
        """Grade each scan with a profile that was fitted without its patient."""
        fold_of = self._folds()
        results: dict[int, ScanResult] = {}
        if adapted.config.grading.rule == "sensitivity":  # Its threshold will come from these.
            config = with_grading_changed(adapted.config, {"grading.rule": "amae"})
            adapted = adapted.model_copy(update={"config": config})
        for fold in np.unique(fold_of):
            profile = self.profile(np.flatnonzero(fold_of != fold))
            held = np.flatnonzero(fold_of == fold)
            scans = [self.cohort.scans[row] for row in held]
            results.update(zip(held, graded_with(self.model, profile, adapted, scans), strict=True))
        return [results[row] for row in self._rows]

    def _with_operating_points(
        self, profile: SiteProfile, results: list[ScanResult]
    ) -> SiteProfile:
        if not (profile.thresholds and self._fits_thresholds):
            return profile
        p_abnormal = np.array([result.p_abnormal for result in results])
        abnormal = of_abnormal_patients(p_abnormal, self.cohort.ranks, self.cohort.patients)
        thresholds = profile.thresholds.model_copy(update={"abnormal": abnormal})
        return profile.model_copy(update={"thresholds": thresholds})

    def _folds(self) -> np.ndarray:
        """Deal the patients out to the folds, in the order of their grades."""
        first_scans = self.cohort.one_per_patient
        places = self.cohort.ranks[first_scans].argsort(kind="stable").argsort()
        return places[self.cohort.patients] % _FOLDS

    def _results(self, results: list[ScanResult], *, comparable: bool) -> AdaptationScores:
        labels = self.cohort.ranks
        grades, low, high = np.array(
            [(one.grade or 0, one.grade_low or 0, one.grade_high or 0) for one in results]
        ).T

        def share(marks: np.ndarray) -> float | None:
            return float(marks.mean()) if len(marks) else None

        error = None
        if comparable and labels.any():
            error = amae(confusion_matrix(labels, grades, len(self.cohort.scale)))
        return AdaptationScores(
            amae=error,
            normals_called_normal=share(grades[labels == 0] == 0),
            abnormals_found=share(grades[labels > 0] > 0),
            coverage=share((low <= labels) & (labels <= high)) if comparable else None,
            review=share_in_review(results),
        )

    @property
    def _rows(self) -> np.ndarray:
        return np.arange(len(self.cohort.scans))

    @property
    def _new_scale(self) -> bool:
        return len(self.cohort.scale) != len(self.model.manifest.scale)

    @property
    def _fits_thresholds(self) -> bool:
        ranks = self.cohort.ranks[self.cohort.one_per_patient]
        enough = len(ranks) >= _LEAST_GRADED and (ranks > 0).sum() >= _LEAST_ABNORMAL
        return bool(enough and len(set(ranks)) > 1)


def graded_with(
    model: Model, profile: SiteProfile, manifest: Manifest, scans: Sequence[Scan]
) -> list[ScanResult]:
    match = SiteMatch(profile, manifest.calibration_for(profile))
    return [
        grade_from_evidence(scan, model.evidence(scan, profile.gains), match, manifest)
        for scan in scans
    ]


def share_in_review(results: Sequence[ScanResult]) -> float:
    return float(np.mean([result.status != "graded" for result in results]))


def replaced_profile(parent: Manifest, site: str) -> SiteProfile | None:
    only = parent.profiles[0] if len(parent.profiles) == 1 and not site else None
    return only or named_profile(parent.profiles, site)


def earlier_thresholds(parent: Manifest, site: str) -> Thresholds | None:
    """Find the readers' thresholds in the profile that a new one for `site` replaces."""
    replaced = replaced_profile(parent, site)
    return replaced.thresholds if replaced else None


def with_profile(parent: Manifest, profile: SiteProfile, scale: tuple[str, ...]) -> Manifest:
    """Add a named profile to a model's others. One without a name becomes its only camera."""
    others = []
    if profile.site:
        others = [one for one in _cameras(parent) if not named_profile([one], profile.site)]
    changes: dict[str, object] = {"scale": scale, "profiles": [*others, profile]}
    if len(scale) != len(parent.scale):  # Only the new thresholds know the new scale.
        rescaled = [one.model_copy(update={"thresholds": None}) for one in others]
        grading = Grading(**parent.config.grading.model_dump(exclude={"rule", "costs"}))
        changes |= {
            "profiles": [*rescaled, profile],
            "calibration": profile.thresholds,
            "harmonised_calibration": None,
            "config": parent.config.model_copy(update={"grading": grading}),
        }
    return parent.model_copy(update=changes)


def _cameras(parent: Manifest) -> list[SiteProfile]:
    """List a model's profiles, each with a name so that --site can choose it."""
    if not parent.profiles and not parent.gain_invariant:
        changes = {"site": "training", "scans": sum(parent.scans_per_grade), "like_the_pool": True}
        return [parent.general_profile.model_copy(update=changes)]
    return [one.model_copy(update={"site": one.site or "adapted"}) for one in parent.profiles]


def load_labelled(
    source: LabelledFolder, site: str, parent: Manifest, progress: Progress
) -> Cohort:
    """Load the labelled scans. Of a table with several sites, load only the named one's."""
    survey = source.survey()
    own = [at for at, label in enumerate(survey.labels) if site_key(label.site) == site_key(site)]
    sites = sorted({label.site for label in survey.labels} - {""})
    if site and own:
        files, labels = [survey.files[at] for at in own], [survey.labels[at] for at in own]
        survey = replace(survey, files=files, labels=labels)
    elif site and (len(sites) > 1 or get_close_matches(site, sites)):
        raise SpectgradeError(f"The labels have no site '{site}'. {did_you_mean(site, sites)}")
    elif len(sites) > 1:
        log.warning(
            "The sites %s are taken for one camera. To adapt to one of them, name it with --site.",
            first_few(sites),
        )
    return source.load_usable(parent.config.preprocessing, 0, progress, survey)
