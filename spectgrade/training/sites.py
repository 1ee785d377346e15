"""A profile for each site among some training scans."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.measurement.scan import Scan
from spectgrade.model.audit import find_outliers
from spectgrade.model.gains import LEAST_NORMALS_FOR_GAIN, Gains, mean_normal_crop
from spectgrade.model.norms import Norms
from spectgrade.model.site_profiles import SiteProfile, commissioning_baseline
from spectgrade.model.training_range import training_range

_LEAST_SCANS_FOR_RANGES = 10
# Reconstructions are often known only from free text, so a rare one is no protocol of its own.
_LEAST_SCANS_FOR_A_PROTOCOL = 20
# How far pooled norms may shift a site's z-scores, beyond one standard error.
_HARMLESS_SHIFT = 0.25
_LEAST_NORMALS_TO_COMPARE = 3


def site_names(cohort: Cohort) -> np.ndarray:
    """Name each scan's site by the label table, or else by the DICOM header, or leave it ""."""
    protocols = [(scan.identity.camera, scan.identity.reconstruction) for scan in cohort.scans]
    counts = Counter(protocols)
    common = Counter(
        camera for (camera, _), n in counts.items() if n >= _LEAST_SCANS_FOR_A_PROTOCOL
    )

    def from_header(camera: str, reconstruction: str) -> str:
        apart = common[camera] > 1 and counts[camera, reconstruction] >= _LEAST_SCANS_FOR_A_PROTOCOL
        return f"{camera} {reconstruction}".strip() if camera and apart else camera

    pairs = zip(cohort.labels, protocols, strict=True)
    return np.array([label.site or from_header(*protocol) for label, protocol in pairs])


def audit_sites(cohort: Cohort, rows: np.ndarray) -> dict[str, str]:
    """Find the outliers among each site's normals in these rows."""
    names = site_names(cohort)[rows]
    outliers: dict[str, str] = {}
    for site in np.unique(names):
        outliers |= find_outliers(cohort.normals(rows[names == site]), {})
    return outliers


def fit_profiles(
    cohort: Cohort, rows: np.ndarray, *, audit: bool
) -> tuple[SiteProfile, list[SiteProfile]]:
    """Fit a profile to these scans together, and one to each site among them."""
    outliers = audit_sites(cohort, rows) if audit else {}
    scans, names = [cohort.scans[row] for row in rows], site_names(cohort)[rows]
    normals = cohort.normals(rows, outliers)
    baseline = {} if any(names) else commissioning_baseline(scans)
    pool = SiteProfile(
        training_range=training_range(scans),
        norms=Norms.fit(normals, len(outliers)),
        baseline=baseline,
    )
    normal, profiles = mean_normal_crop([scan.crop for scan in normals]), []
    for site in filter(None, np.unique(names).tolist()):
        own = rows[names == site]
        its_scans = [cohort.scans[row] for row in own]
        profiles.append(_profile(site, its_scans, cohort.normals(own), outliers, pool, normal))
    return pool, profiles


def _profile(
    site: str,
    scans: Sequence[Scan],
    labelled_normal: Sequence[Scan],
    outliers: Collection[str],
    pool: SiteProfile,
    normal: np.ndarray,
) -> SiteProfile:
    normals = [scan for scan in labelled_normal if scan.name not in outliers]
    gains = Gains()
    if len(labelled_normal) >= LEAST_NORMALS_FOR_GAIN:
        gains = Gains.of(normals, normal)
    own = Norms.fit(normals, len(labelled_normal) - len(normals))
    alike = _suits(pool.norms, normals)
    changes = {"norms": pool.norms if alike and not own.any_age else own, "like_the_pool": alike}
    if len(scans) < _LEAST_SCANS_FOR_RANGES:
        changes["training_range"] = pool.training_range
    return SiteProfile.fit(site, scans, gains, pool.training_range).model_copy(update=changes)


def _suits(norms: Norms, normals: Sequence[Scan]) -> bool:
    if not norms.any_age:
        return True  # They give no z-scores, and say why.
    if len(normals) < _LEAST_NORMALS_TO_COMPARE:
        return False
    z_scores = [norms.z_scores(scan.sbr, scan.age, scan.sex) for scan in normals]
    shift = np.mean([[z["striatum_left"], z["striatum_right"]] for z in z_scores])
    return bool(abs(shift) < _HARMLESS_SHIFT + len(normals) ** -0.5)
