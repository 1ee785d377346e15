"""What a model knows of one camera, and which camera a scan is from."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from spectgrade.cohort.label import site_key
from spectgrade.model.calibration import Calibration
from spectgrade.model.familiarity import Ranges
from spectgrade.model.norms import Norms
from spectgrade.model.thresholds import Thresholds
from spectgrade.readers.record import Identity


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    site: str = ""
    """Empty for a model's only camera."""
    cameras: list[tuple[str, str]] = []
    """The cameras and reconstructions in its scans' DICOM headers."""
    scans: int = 0
    gain: float | None = None
    """Brings its specific binding to the model's level. None if that is not known."""
    familiar: Ranges
    norms: Norms
    like_the_pool: bool = False
    """Whether the norms of all the training scans together suit it too."""
    thresholds: Thresholds | None = None
    """Of its own readers, if `adapt` had their grades."""

    @property
    def fitted(self) -> list[str]:
        parts = {
            "level": self.gain,
            "familiar ranges": self.familiar,
            "norms": self.norms.any_age,
            "thresholds": self.thresholds,
        }
        return [name for name, part in parts.items() if part]

    def has_camera(self, camera: str) -> bool:
        return any(known.casefold() == camera.casefold() for known, _ in self.cameras)

    def has_protocol(self, identity: Identity) -> bool:
        return (identity.camera, identity.reconstruction) in self.cameras


@dataclass(frozen=True)
class Footing:
    """All that one scan is judged against."""

    profile: Profile
    calibration: Calibration | Thresholds
    why_no_z: str = ""
    note: str = ""


def named_profile(profiles: Sequence[Profile], site: str) -> Profile | None:
    return next((one for one in profiles if site_key(one.site) == site_key(site)), None)


def find_profile(profiles: Sequence[Profile], site: str, identity: Identity) -> Profile | None:
    """By the site's name; else by the header; else the only one, unless the header is another's."""
    if site and any(one.site for one in profiles):
        if profile := named_profile(profiles, site):
            return profile
        if not any(one.cameras for one in profiles):
            return None
    same_protocol = [one for one in profiles if one.has_protocol(identity)]
    same_camera = same_protocol or [one for one in profiles if one.has_camera(identity.camera)]
    if len(same_camera) == 1:
        return same_camera[0]
    if len(profiles) == 1 and not is_foreign(profiles, site, identity):
        return profiles[0]
    return None


def is_foreign(profiles: Sequence[Profile], site: str, identity: Identity) -> bool:
    """Whether a scan is known to come from somewhere else than all of the profiles."""
    if site and any(one.site for one in profiles):
        return named_profile(profiles, site) is None
    if identity.camera and any(one.cameras for one in profiles):
        return not any(one.has_camera(identity.camera) for one in profiles)
    return False


def cameras_of(identities: Sequence[Identity]) -> list[tuple[str, str]]:
    return sorted({(one.camera, one.reconstruction) for one in identities if one.camera})
