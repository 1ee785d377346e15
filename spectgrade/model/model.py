"""The one thing that grades."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from spectgrade.decimals import parse_number
from spectgrade.errors import DeviceError, SpectgradeError
from spectgrade.measurement.pipeline import explain_failure, load
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.model.footing import check_site, footing_of
from spectgrade.model.grading import grade_from_scores, refused_result
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.readers.laterality import Convention, parse_convention
from spectgrade.readers.sources import ScanLike, as_source
from spectgrade.storage.files import StrPath


class Model:
    """A trained model, with the measurement method that it was trained with.

    Make one with `Model.load`. It can be shared between threads.

    Attributes:
        scale: The grades' names, from normal upward.
        trained_on: "simulated" or "user data".
        sites: The names of the cameras that it has a profile of.
        fingerprint: What its results name it by.

    >>> model = spectgrade.Model.load("model")
    >>> model.scale
    ('normal', 'mild', 'moderate', 'severe')
    """

    def __init__(self, stored: StoredModel) -> None:
        self._stored, self._manifest = stored, stored.manifest
        self.scale = stored.manifest.scale
        self.trained_on = stored.manifest.trained_on
        self.sites = tuple(profile.site for profile in stored.manifest.profiles if profile.site)
        self.fingerprint = stored.manifest.fingerprint

    def __repr__(self) -> str:
        return f"<Model {self.fingerprint}: {', '.join(self.scale)}; trained on: {self.trained_on}>"

    @classmethod
    def load(
        cls, folder: StrPath, *, settings: Mapping[str, Any] | None = None, device: str = "auto"
    ) -> Self:
        """Open "builtin", or a folder that `train` or `adapt` wrote in any release.

        Args:
            settings: Changes to the decision rule.
            device: "auto", "cpu", "cuda" or "cuda:N".

        >>> model = spectgrade.Model.load("model", settings={"grading.rule": "most-probable"})
        >>> model.trained_on
        'simulated'
        """
        return cls(StoredModel(folder, device, settings))

    def grade(
        self,
        scan: "ScanLike | Scan | Refusal",
        *,
        age: float | None = None,
        name: str | None = None,
        convention: str | None = None,
        site: str | None = None,
    ) -> ScanResult:
        """Grade one scan. One that cannot be graded is returned as refused, with the reason.

        Args:
            scan: A file, a folder of one series' slices, a nibabel or SimpleITK image, one or more
                pydicom data sets, or what `load_scan` returned. It is not changed.
            age: In years, for the z-scores. By default, the one in a DICOM header.
            name: The result's `scan`. By default its file's name, or "scan" if it has none.
            convention: "radiological" or "neurological", if it does not record its sides.
            site: Which of `sites` it is from. By default, the one that its DICOM header fits.

        >>> model = spectgrade.Model.load("model")
        >>> result = model.grade(pydicom.dcmread("patient.dcm"), age=71)
        >>> result.scan, result.age, len(result.probabilities)
        ('patient.dcm', 71.0, 4)
        """
        check_site(self._manifest, site or "")
        loaded = self._load(scan, _checked_age(age), name, parse_convention(convention))
        if isinstance(loaded, Refusal):
            return refused_result(loaded, self._manifest)
        try:
            footing = footing_of(self._manifest, site or loaded.request.site, loaded.identity)
            log_q = self._stored.log_probabilities(loaded.crop, footing.profile.gain)
            return grade_from_scores(loaded, log_q, footing, self._manifest)
        except DeviceError:
            raise
        except Exception as error:
            refusal = Refusal(loaded.name, explain_failure(error), loaded.header)
            return refused_result(refusal, self._manifest)

    def _load(
        self,
        scan: "ScanLike | Scan | Refusal",
        age: float | None,
        name: str | None,
        convention: Convention | None,
    ) -> Scan | Refusal:
        method = self._manifest.config.preprocessing
        if isinstance(scan, Refusal):
            return scan
        if not isinstance(scan, Scan):
            return load(Request(as_source(scan, name), convention, age), method, keep_uptake=False)
        request = replace(
            scan.request,
            source=as_source(scan.request.source, name),
            convention=convention or scan.request.convention,
            age=age or scan.request.age,
        )
        if scan.method == method and request.convention == scan.request.convention:
            return replace(scan, request=request)
        return load(request, method, keep_uptake=False)


def _checked_age(age: float | None) -> float | None:
    years = parse_number(str(age))
    if age is None or str(age) in ("nan", "<NA>"):  # As pandas has a missing one.
        return None
    if not 1 <= years <= 120:
        raise SpectgradeError(f"age must be from 1 to 120 years; found {age!r}.")
    return years
