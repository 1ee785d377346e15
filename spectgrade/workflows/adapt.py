"""`spectgrade adapt`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import tomli_w

from spectgrade.cohort.cohort import Cohort
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.label import site_key
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.cohort.labels import NoLabelsError
from spectgrade.errors import first_few
from spectgrade.measurement.loading import load_all
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.model.manifest import (
    CARD_NAME,
    MANIFEST_NAME,
    Manifest,
    add_fingerprint,
    normal_path,
    weights_path,
    write_manifest,
)
from spectgrade.model.stored import StoredModel
from spectgrade.readers.discovery import find_scans
from spectgrade.reports.pages import write_page
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, silent
from spectgrade.training.adaptation import WHAT_COUNTS_BUY, Adaptation, with_profile
from spectgrade.training.mixture import UnlabelledAdaptation

log = logging.getLogger(__name__)

_CONFIG_NAME = "config.toml"
_OWNED = (MANIFEST_NAME, CARD_NAME, _CONFIG_NAME, "weights")


class AdaptationSummary(TypedDict):
    scale: list[str]
    n_per_class: list[int]
    n_unlabelled: int
    n_refused: int
    fitted: list[str]
    gain: float | None
    before: dict[str, Any]
    after: dict[str, Any]
    advice: str
    trained_on: str


def adapt(
    model: StrPath,
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    scale: str | Sequence[str] | None = None,
    site: str | None = None,
    convention: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> AdaptationSummary:
    """Fit a model to one camera, and to its readers, and write it to `out` as a new model.

    10 normals give the camera's level and what its scans look like, and 20 its norms. A few
    labelled scans of each grade give the readers' thresholds. Returns what was `fitted`, and the
    results on these scans `before` and, cross-validated, `after`.

    Args:
        model: "builtin", or a model folder. It is not changed.
        data: A folder of scans, at any depth, with their labels. Without any, 20 or more scans
            give only the level and what the scans look like.
        labels: The label table, if it is not in `data`.
        scale: The grades' names from normal upward, if they are not the model's.
        site: Add the camera under this name. Otherwise the new model is for this camera alone.
        convention: "radiological" or "neurological", for files that do not record their sides.

    >>> spectgrade.adapt("builtin", "scans", "our-model")["fitted"]
    ['level', 'familiar ranges', 'thresholds']
    """
    stored = StoredModel(model, "auto")
    parent, site = stored.manifest, (site or "").strip()
    source = LabelledFolder.open(data, labels, parent.scale if scale is None else scale, convention)
    inputs = [*source.paths, stored.folder / MANIFEST_NAME]
    with OutputFolder(out, "adapt", _OWNED, overwrite=overwrite, inputs=inputs) as folder:
        try:
            cohort = _load(source, site, parent, progress)
            (profile, step), refused = Adaptation(stored, cohort, site).run(), cohort.n_refused
        except NoLabelsError:
            if source.scale.names != parent.scale:
                raise
            scans, refused = _load_unlabelled(source, parent, progress)
            profile, step = UnlabelledAdaptation(stored, scans, site).run()
        adapted = with_profile(parent, profile, step.scale)
        changes = {"lineage": [*parent.lineage, step]}
        origin = {"trained_on": "simulated" if step.simulated else parent.trained_on}
        manifest = add_fingerprint(adapted.model_copy(update=changes | origin))
        _write(folder, stored.folder, manifest)
    return {
        "scale": list(step.scale),
        "n_per_class": step.scans_per_grade,
        "n_unlabelled": step.unlabelled,
        "n_refused": refused,
        "fitted": step.fitted,
        "gain": profile.gain,
        "before": step.before.model_dump(),
        "after": step.after.model_dump(),
        "advice": "" if profile.norms.any_age and profile.thresholds else WHAT_COUNTS_BUY,
        "trained_on": manifest.trained_on,
    }


def _load(source: LabelledFolder, site: str, parent: Manifest, progress: Progress) -> Cohort:
    """Of a table with several sites, only the one that is named."""
    survey = source.survey()
    own = [at for at, label in enumerate(survey.labels) if site_key(label.site) == site_key(site)]
    sites = sorted({label.site for label in survey.labels} - {""})
    if site and own:
        files, labels = [survey.files[at] for at in own], [survey.labels[at] for at in own]
        survey = replace(survey, files=files, labels=labels)
    elif len(sites) > 1:
        log.warning(
            "The sites %s are taken for one camera. To adapt to one of them, name it with --site.",
            first_few(sites),
        )
    return source.load_usable(parent.config.preprocessing, 0, progress, survey)


def _load_unlabelled(
    source: LabelledFolder, parent: Manifest, progress: Progress
) -> tuple[list[Scan], int]:
    """Also how many were refused."""
    requests = [Request(file, source.convention) for file in find_scans([source.folder]).scans]
    loaded = load_all(requests, parent.config.preprocessing, source.runner, progress)
    refusals = [
        Finding(one.name, "refused", one.reason) for one in loaded if isinstance(one, Refusal)
    ]
    log_findings(refusals)
    return [scan for scan in loaded if isinstance(scan, Scan)], len(refusals)


def _write(folder: OutputFolder, parent: Path, manifest: Manifest) -> None:
    weights = [
        normal_path(Path()),
        *(weights_path(Path(), n) for n in range(len(manifest.weights))),
    ]
    files = [MANIFEST_NAME, CARD_NAME, _CONFIG_NAME, *(path.as_posix() for path in weights)]
    folder.begin(manifest.fingerprint, files)
    for path in weights:
        write_bytes(folder.path / path, (parent / path).read_bytes())
    config = tomli_w.dumps(manifest.config.model_dump(mode="json"))
    write_bytes(folder.path / _CONFIG_NAME, config.encode())
    write_page(folder.path / CARD_NAME, "card.html", model=manifest, metrics=None, warnings=[])
    write_manifest(folder.path, manifest)
    folder.finish()
