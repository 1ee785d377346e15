"""Site profiles: what a model knows of each camera, and which of them a scan is judged against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spectgrade.cohort.label import site_key
from spectgrade.errors import SpectgradeError, did_you_mean, first_few
from spectgrade.measurement.scan import Scan
from spectgrade.model.calibration import Calibration, Thresholds
from spectgrade.model.gains import Gains
from spectgrade.model.norms import Norms
from spectgrade.model.stored_keys import Stored
from spectgrade.model.training_range import TrainingRange, camera_range
from spectgrade.readers.raw_scan import Identity
from spectgrade.results.drift import Baseline, baseline_of, figures_of
from spectgrade.results.result import measured_result

if TYPE_CHECKING:
    from spectgrade.model.manifest import Manifest


_ADAPT = "'spectgrade adapt' adds a camera from 20 of its normals."


class SiteProfile(Stored, allow_inf_nan=False):
    site: str = ""
    """Empty for a model's only camera."""
    cameras: list[tuple[str, str]] = []
    """The cameras and reconstructions in its scans' DICOM headers."""
    scans: int = 0
    gain: float | None = None
    """The factor that brings its specific binding to the model's. None if that is not known."""
    network_gain: float | None = None
    """The part of it that is not due to blur. A profile of format 2 has none, and uses it all."""
    gain_margin: float = 0.0
    """How much of each gain's logarithm grading leaves uncorrected."""
    training_range: TrainingRange
    norms: Norms
    like_the_pool: bool = False
    """Whether the norms of all the training scans together suit it too."""
    thresholds: Thresholds | None = None
    """Of its own readers, if `adapt` had their grades."""
    baseline: Baseline = {}
    """Its figures when it was commissioned, to notice drift by."""

    @classmethod
    def fit(
        cls, site: str, scans: Sequence[Scan], gains: Gains, general: TrainingRange
    ) -> "SiteProfile":
        """Describe a camera by its scans, as yet without norms or thresholds."""
        protocols = {(scan.identity.camera, scan.identity.reconstruction) for scan in scans}
        return cls(
            site=site,
            cameras=sorted(protocol for protocol in protocols if protocol[0]),
            scans=len(scans),
            gain=gains.ratios,
            network_gain=gains.network,
            training_range=camera_range(scans, gains.ratios, general),
            norms=Norms(patients=0),
            baseline=commissioning_baseline(scans),
        )

    @property
    def gains(self) -> Gains:
        return Gains(self.gain, self.network_gain or self.gain).held_back(self.gain_margin)

    @property
    def fitted(self) -> list[str]:
        """The parts that it has, under the names that `adapt` returns and stores."""
        parts = {
            "level": self.gain,
            "familiar ranges": self.training_range,
            "norms": self.norms.any_age,
            "thresholds": self.thresholds,
        }
        return [name for name, part in parts.items() if part]

    def has_camera(self, camera: str) -> bool:
        return any(known.casefold() == camera.casefold() for known, _ in self.cameras)

    def has_protocol(self, identity: Identity) -> bool:
        return (identity.camera, identity.reconstruction) in self.cameras


def commissioning_baseline(scans: Sequence[Scan]) -> Baseline:
    return baseline_of([figures_of(measured_result(scan)) for scan in scans])


@dataclass(frozen=True)
class SiteMatch:
    """All that one scan is judged against."""

    profile: SiteProfile
    calibration: Calibration | Thresholds
    why_no_z: str = ""
    note: str = ""


def match_site(manifest: "Manifest", site: str, identity: Identity) -> SiteMatch:
    """Choose what a scan is judged against: its camera's profile, or else the general one."""
    if profile := _find_profile(manifest.profiles, site, identity):
        return SiteMatch(profile, manifest.calibration_for(profile), note=_note(profile, identity))
    general = manifest.general_profile
    return SiteMatch(general, manifest.calibration, _why_no_z(manifest, site, identity))


def named_profile(profiles: Sequence[SiteProfile], site: str) -> SiteProfile | None:
    return next((one for one in profiles if site_key(one.site) == site_key(site)), None)


def _find_profile(
    profiles: Sequence[SiteProfile], site: str, identity: Identity
) -> SiteProfile | None:
    """Find a scan's profile by its site's name, or by its header, or as the only one."""
    if site and any(one.site for one in profiles):
        if profile := named_profile(profiles, site):
            return profile
        if not any(one.cameras for one in profiles):
            return None
    same_protocol = [one for one in profiles if one.has_protocol(identity)]
    same_camera = same_protocol or [one for one in profiles if one.has_camera(identity.camera)]
    if len(same_camera) == 1:
        return same_camera[0]
    if len(profiles) == 1 and not _is_foreign(profiles, site, identity):
        return profiles[0]
    return None


def _is_foreign(profiles: Sequence[SiteProfile], site: str, identity: Identity) -> bool:
    """Whether a scan is known to come from somewhere else than all of the profiles."""
    if site and any(one.site for one in profiles):
        return named_profile(profiles, site) is None
    if identity.camera and any(one.cameras for one in profiles):
        return not any(one.has_camera(identity.camera) for one in profiles)
    return False


def check_site(manifest: "Manifest", site: str) -> None:
    if not site or named_profile(manifest.profiles, site):
        return
    names = [profile.site for profile in manifest.profiles if profile.site]
    hint = did_you_mean(site, names) if names else "It has no named sites: leave --site out."
    raise SpectgradeError(f"The model has no site '{site}'. {hint} {_ADAPT}")


def _why_no_z(manifest: "Manifest", site: str, identity: Identity) -> str:
    profiles = manifest.profiles
    if _is_foreign(profiles, site, identity):
        return f"No z-scores: the model does not know '{site or identity.camera}'. {_ADAPT}"
    if not all(profile.like_the_pool for profile in profiles):
        names = first_few([profile.site for profile in profiles])
        return (
            f"No z-scores: the scan's camera is unknown, and the model's differ ({names}). "
            "Name it with --site or in a site column."
        )
    if manifest.gain_invariant:
        return f"No z-scores: the camera is unknown, so the scan is judged by shape. {_ADAPT}"
    return ""


def _note(profile: SiteProfile, identity: Identity) -> str:
    if not (profile.cameras and identity.camera) or profile.has_protocol(identity):
        return ""
    known = first_few([" ".join(pair).strip() for pair in profile.cameras], 2, "; ")
    return f"The model's normals came from {known}: check that this scan's protocol is the same."
