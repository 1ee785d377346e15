"""Choosing what a scan is judged against, and saying what that leaves out."""

from spectgrade.errors import SpectgradeError, did_you_mean, first_few
from spectgrade.model.manifest import Manifest
from spectgrade.model.profiles import Footing, Profile, find_profile, is_foreign, named_profile
from spectgrade.readers.record import Identity

_ADAPT = "'spectgrade adapt' adds a camera from 20 of its normals."


def footing_of(manifest: Manifest, site: str, identity: Identity) -> Footing:
    if profile := find_profile(manifest.profiles, site, identity):
        return Footing(profile, manifest.calibration_for(profile), note=_note(profile, identity))
    general = manifest.general_profile
    return Footing(general, manifest.calibration, _why_no_z(manifest, site, identity))


def check_site(manifest: Manifest, site: str) -> None:
    if not site or named_profile(manifest.profiles, site):
        return
    names = [profile.site for profile in manifest.profiles if profile.site]
    hint = did_you_mean(site, names) if names else "It has no named sites: leave --site out."
    raise SpectgradeError(f"The model has no site '{site}'. {hint} {_ADAPT}")


def _why_no_z(manifest: Manifest, site: str, identity: Identity) -> str:
    profiles = manifest.profiles
    if is_foreign(profiles, site, identity):
        return f"No z-scores: the model does not know '{site or identity.camera}'. {_ADAPT}"
    if not all(profile.like_the_pool for profile in profiles):
        names = first_few([profile.site for profile in profiles])
        return (
            f"No z-scores: the scan's camera is unknown, and the model's differ ({names}). "
            "Name it with --site or in a site column."
        )
    if manifest.level_blind:
        return f"No z-scores: the camera is unknown, so the scan is judged by shape. {_ADAPT}"
    return ""


def _note(profile: Profile, identity: Identity) -> str:
    if not (profile.cameras and identity.camera) or profile.has_protocol(identity):
        return ""
    known = first_few([" ".join(pair).strip() for pair in profile.cameras], 2, "; ")
    return f"The model's normals came from {known}: check that this scan's protocol is the same."
