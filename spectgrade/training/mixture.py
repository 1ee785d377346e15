"""A camera's level from unlabelled scans, as a mixture of the grades."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectgrade.errors import SpectgradeError
from spectgrade.measurement.scan import Scan
from spectgrade.model.familiarity import camera_ranges
from spectgrade.model.level import binding_level
from spectgrade.model.lineage import Results, Step
from spectgrade.model.model import Model
from spectgrade.model.norms import Norms
from spectgrade.model.profiles import Profile, cameras_of
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.storage.files import fingerprint
from spectgrade.training.adaptation import WHAT_COUNTS_BUY, graded_with, share_in_review

LEAST_UNLABELLED = 20
_LEAST_NORMAL_SHARE = 0.15
_MOST_ROUNDS = 10
_TOLERANCE = 0.005
# More would add time, and hardly any precision.
_MOST_SCANS = 80
_FOLDS = 3


def mixture_gain(model: StoredModel, scans: Sequence[Scan]) -> tuple[float, float]:
    """Also the share of normals. Expectation-maximisation, with the model as the components."""
    crops = [scan.crop for scan in scans[:: len(scans) // _MOST_SCANS + 1]]
    levels = [binding_level(crop, model.normal) for crop in crops]
    gain, mix = None, np.array(model.manifest.calibration.shares)
    for _ in range(_MOST_ROUNDS):
        profile = model.manifest.general_profile.model_copy(update={"gain": gain})
        calibration = model.manifest.calibration_for(profile)
        log_q = np.array([model.log_probabilities(crop, gain) for crop in crops])
        weights = calibration.probabilities(log_q) * mix / calibration.shares + 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        mix, last = weights.mean(axis=0), gain
        gain = binding_level(model.normal, model.normal) / float(
            np.average(levels, weights=weights[:, 0])
        )
        if last and abs(gain / last - 1) < _TOLERANCE:
            break
    return gain or 1, float(mix[0])


@dataclass(frozen=True)
class UnlabelledAdaptation:
    stored: StoredModel
    scans: Sequence[Scan]
    site: str

    def run(self) -> tuple[Profile, Step]:
        parent, scans = self.stored.manifest, self.scans
        advice = (
            f"If they are all normal, put them in a subfolder named '{parent.scale[0]}'. "
            f"{WHAT_COUNTS_BUY}"
        )
        if len(scans) < LEAST_UNLABELLED:
            raise SpectgradeError(
                f"The scans have no labels, and {len(scans)} usable ones are too few without: "
                f"give {LEAST_UNLABELLED}. {advice}"
            )
        profile, normal_share = self._profile(scans)
        if normal_share < _LEAST_NORMAL_SHARE:
            raise SpectgradeError(
                f"The scans have no labels, and only {normal_share:.0%} of them look normal, which "
                f"is too few to find the camera's level. {advice}"
            )
        step = Step(
            parent=parent.fingerprint,
            site=self.site,
            scale=parent.scale,
            scans_per_grade=[0] * len(parent.scale),
            unlabelled=len(scans),
            simulated=any(scan.header.origin == "simulated" for scan in scans),
            data_fingerprint=fingerprint([fingerprint(scan.crop.tobytes()) for scan in scans]),
            fitted=profile.fitted,
            before=Results(review=share_in_review(list(map(Model(self.stored).grade, scans)))),
            after=Results(review=share_in_review(self._cross_validated())),
        )
        return profile, step

    def _profile(self, scans: Sequence[Scan]) -> tuple[Profile, float]:
        gain, normal_share = mixture_gain(self.stored, scans)
        profile = Profile(
            site=self.site,
            cameras=cameras_of([scan.identity for scan in scans]),
            scans=len(scans),
            gain=gain,
            familiar=camera_ranges(scans, gain, self.stored.manifest.familiar),
            norms=Norms(patients=0),
        )
        return profile, normal_share

    def _cross_validated(self) -> list[ScanResult]:
        results = []
        for fold in range(_FOLDS):
            profile, _ = self._profile(
                [one for at, one in enumerate(self.scans) if at % _FOLDS != fold]
            )
            results += graded_with(
                self.stored, profile, self.stored.manifest, self.scans[fold::_FOLDS]
            )
        return results
