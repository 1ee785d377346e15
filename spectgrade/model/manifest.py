"""model.json: everything about a model but its weights."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from spectgrade.config import Config
from spectgrade.errors import SpectgradeError
from spectgrade.model.calibration import Calibration
from spectgrade.model.familiarity import Ranges
from spectgrade.model.lineage import Step
from spectgrade.model.norms import Norms
from spectgrade.model.operating_point import OperatingPoint
from spectgrade.model.profiles import Profile
from spectgrade.model.thresholds import Thresholds
from spectgrade.storage.files import StrPath, fingerprint, write_json
from spectgrade.version import __version__

FORMAT_VERSION = 2
MANIFEST_NAME = "model.json"
CARD_NAME = "model-card.html"
NEWEST_BUNDLED = "builtin"
EARLIER_BUNDLED = ("builtin-1",)
_FORMAT_1_METHOD = {"reference": "cerebrum", "regions": "fixed"}
_LIBRARIES = ("torch", "monai", "numpy", "scipy", "nibabel", "scikit-learn", "networkx")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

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
    familiar: Ranges
    norms: Norms
    """These three are for a scan whose camera has no profile."""
    normal: str
    """The fingerprint of the mean normal crop's file."""
    weights: list[str]
    """The fingerprint of each fold's weights file."""
    beats_chance: bool = True
    profiles: list[Profile] = []
    levelled_calibration: Calibration | Thresholds | None = None
    """For a scan whose camera's level is known."""
    level_blind: int = 0
    """How many of the first networks judge by shape. They alone grade if the level is unknown."""
    lineage: list[Step] = []

    @property
    def general_profile(self) -> Profile:
        return Profile(familiar=self.familiar, norms=self.norms)

    def calibration_for(self, profile: Profile) -> Calibration | Thresholds:
        levelled = self.levelled_calibration if profile.gain else None
        return profile.thresholds or levelled or self.calibration

    @property
    def operating_points(self) -> list[OperatingPoint]:
        """Under the rule "sensitivity", those of the model's cameras."""
        grading = self.config.grading
        if grading.rule != "sensitivity":
            return []
        calibrations = map(self.calibration_for, self.profiles or [self.general_profile])
        points = (OperatingPoint.of(one.abnormal, grading.sensitivity) for one in calibrations)
        return list(dict.fromkeys(points))

    def networks_for(self, gain: float | None) -> slice:
        if self.level_blind and gain is None:
            return slice(self.level_blind)
        return slice(self.level_blind, None)

    @property
    def chance_warning(self) -> str:
        if self.beats_chance:
            return ""
        return (
            "This model did no better than chance on its own training scans, so do not use its "
            "grades. Check that the labels belong to the scans, and train on more of them."
        )

    def interval_note(self, calibration: Calibration | Thresholds) -> str:
        if isinstance(calibration, Thresholds):
            return ""
        floors = zip(self.scale, calibration.floors, strict=True)
        rare = " or ".join(name for name, floor in floors if floor == 0)
        if not rare:
            return ""
        return f"The interval never rules out {rare}: too few training scans had that grade."


def model_folder(name: StrPath) -> Path:
    """The folder of a bundled model's name, unless the user has a folder of that name."""
    return Path(__file__).with_name(os.fspath(name)) if is_bundled(name) else Path(name)


def is_bundled(name: StrPath) -> bool:
    return os.fspath(name) in (NEWEST_BUNDLED, *EARLIER_BUNDLED) and not Path(name).is_dir()


def normal_path(folder: Path) -> Path:
    return folder / "weights" / "normal.safetensors"


def weights_path(folder: Path, fold: int) -> Path:
    return folder / "weights" / f"fold-{fold + 1}.safetensors"


def library_versions() -> dict[str, str]:
    return {"spectgrade": __version__} | {name: version(name) for name in _LIBRARIES}


def add_fingerprint(manifest: Manifest) -> Manifest:
    seal = fingerprint(manifest.model_dump(mode="json", exclude={"fingerprint"}))
    return manifest.model_copy(update={"fingerprint": seal})


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST_NAME, manifest.model_dump(mode="json"))


def read_manifest(folder: Path) -> Manifest:
    stored = read_stored_manifest(folder)
    try:
        return Manifest.model_validate(_migrate(stored))
    except ValidationError as error:
        raise SpectgradeError(
            f"{folder / MANIFEST_NAME} uses settings that spectgrade {__version__} lacks. "
            "Upgrade spectgrade."
        ) from error


def _migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """In memory only, so the model keeps its files and its fingerprint."""
    if stored["format_version"] == 1:
        stored["config"]["preprocessing"] |= _FORMAT_1_METHOD
    return stored


def read_stored_manifest(folder: Path) -> dict[str, Any]:
    """As it is in the file, once that has proved whole."""
    path = folder / MANIFEST_NAME
    try:
        stored = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise SpectgradeError(
            f"{folder} is not a finished model: cannot read {MANIFEST_NAME} ({error.strerror}). "
            "Give the --out folder of 'spectgrade train'; if that run was cut short, repeat it."
        ) from error
    except (ValueError, TypeError) as error:
        raise damage_error(path) from error
    if stored.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise SpectgradeError(
            f"{path} has the format version {stored.get('format_version')}, and spectgrade "
            f"{__version__} reads 1 to {FORMAT_VERSION}. Upgrade spectgrade."
        )
    content = {key: value for key, value in stored.items() if key != "fingerprint"}
    if stored.get("fingerprint") != fingerprint(content):
        raise damage_error(path)
    return stored


def damage_error(path: Path) -> SpectgradeError:
    return SpectgradeError(
        f"{path} is missing, damaged or edited. Copy the model folder again, or retrain it."
    )
