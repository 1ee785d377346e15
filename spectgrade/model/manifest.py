"""Everything about a model but its weights: the content of model.json."""

from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from spectgrade.config import Config
from spectgrade.flags import Code
from spectgrade.model.calibration import Calibration, OperatingPoint, Thresholds
from spectgrade.model.gains import Gains
from spectgrade.model.norms import Norms
from spectgrade.model.ratio_model import RatioModels
from spectgrade.model.site_profiles import SiteProfile
from spectgrade.model.stored_keys import Stored
from spectgrade.model.training_range import TrainingRange
from spectgrade.ordinal.decision import decision_costs
from spectgrade.results.drift import Baseline
from spectgrade.storage.files import fingerprint
from spectgrade.version import __version__

FORMAT_VERSION = 3
_LIBRARIES = ("torch", "monai", "numpy", "scipy", "nibabel", "scikit-learn", "networkx")


class AdaptationScores(Stored):
    """The results on the scans that a model was adapted with. None where those cannot tell."""

    amae: float | None = None
    normals_called_normal: float | None = None
    abnormals_found: float | None = None
    coverage: float | None = None
    review: float


class AdaptationStep(Stored):
    parent: str
    """The fingerprint of the model that was adapted."""
    site: str
    scale: tuple[str, ...]
    scans_per_grade: list[int]
    unlabelled: int = 0
    simulated: bool
    data_fingerprint: str
    fitted: list[str]
    before: AdaptationScores
    after: AdaptationScores
    """Cross-validated by patient."""

    @property
    def scans(self) -> int:
        return sum(self.scans_per_grade) + self.unlabelled


class Manifest(Stored):
    format_version: int = FORMAT_VERSION
    fingerprint: str = ""
    """Covers all else in the file, so that an edited or damaged model is noticed."""
    scale: tuple[str, ...]
    trained_on: Literal["simulated", "user data"]
    scans_per_grade: list[int]
    data_fingerprint: str
    versions: dict[str, str]
    config: Config
    """Its `preprocessing` names the measurement method."""
    calibration: Calibration | Thresholds
    training_range: TrainingRange
    norms: Norms
    """These three are for a scan whose camera has no profile."""
    normal: str
    """The fingerprint of the mean normal crop's file."""
    weights: list[str]
    """The fingerprint of each fold's weights file."""
    beats_chance: bool = True
    profiles: list[SiteProfile] = []
    harmonised_calibration: Calibration | Thresholds | None = None
    """For a scan whose camera's gain is known."""
    gain_invariant: int = 0
    """How many of the first networks judge by shape. They alone grade if the gain is unknown."""
    lineage: list[AdaptationStep] = []
    ratio_models: RatioModels | None = None
    """None for a plain network."""
    baseline: Baseline = {}
    """That of the training scans, if they name no camera and so are taken for one's."""

    def as_stored(self) -> dict[str, Any]:
        """Give the content of model.json, in today's format and with a fresh fingerprint."""
        content = self.model_dump(mode="json", by_alias=True, exclude={"fingerprint"})
        content["format_version"] = FORMAT_VERSION
        return {"format_version": FORMAT_VERSION, "fingerprint": fingerprint(content), **content}

    def with_fingerprint(self) -> "Manifest":
        return self.model_copy(update={"fingerprint": self.as_stored()["fingerprint"]})

    @property
    def general_profile(self) -> SiteProfile:
        return SiteProfile(
            training_range=self.training_range, norms=self.norms, baseline=self.baseline
        )

    def calibration_for(self, profile: SiteProfile) -> Calibration | Thresholds:
        return profile.thresholds or self.calibration_at(profile.gains)

    def calibration_at(self, gains: Gains) -> Calibration | Thresholds:
        return (self.harmonised_calibration if gains.ratios else None) or self.calibration

    def operating_points(self) -> list[OperatingPoint]:
        """List the operating points of the model's cameras, under the rule "sensitivity"."""
        grading = self.config.grading
        if grading.rule != "sensitivity":
            return []
        calibrations = map(self.calibration_for, self.profiles or [self.general_profile])
        points = (OperatingPoint.of(one.abnormal, grading.sensitivity) for one in calibrations)
        return list(dict.fromkeys(points))

    def check_decision_rule(self) -> None:
        """Fail now if the rule lacks what it needs, and not at the first scan."""
        grading = self.config.grading
        decision_costs(grading.rule, np.array(self.calibration.class_priors), grading.costs)
        self.operating_points()

    @property
    def chance_warning(self) -> str:
        return "" if self.beats_chance else str(Code.CHANCE_MODEL())

    def interval_note(self, calibration: Calibration | Thresholds) -> str:
        if isinstance(calibration, Thresholds):
            return ""
        thresholds = zip(self.scale, calibration.conformal_thresholds, strict=True)
        rare = " or ".join(name for name, threshold in thresholds if threshold == 0)
        if not rare:
            return ""
        return f"The interval never rules out {rare}: too few training scans had that grade."


def library_versions() -> dict[str, str]:
    return {"spectgrade": __version__} | {name: version(name) for name in _LIBRARIES}
