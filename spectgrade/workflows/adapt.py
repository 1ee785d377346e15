"""`spectgrade adapt`."""

import logging
from collections.abc import Sequence
from typing import Any, TypedDict

from spectgrade.adaptation.labelled import (
    WHAT_COUNTS_BUY,
    Adaptation,
    load_labelled,
    replaced_profile,
    with_profile,
)
from spectgrade.adaptation.unlabelled import UnlabelledAdaptation, load_unlabelled
from spectgrade.cohort.alignment_options import BatchAlignmentOptions
from spectgrade.cohort.label_tables import NoLabelsError
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.model.audit import copies_among
from spectgrade.model.folder import (
    CARD_NAME,
    MANIFEST_NAME,
    MODEL_ENTRIES,
    model_files,
    model_folder,
)
from spectgrade.model.model import Model
from spectgrade.model.norms import LEAST_NORMALS
from spectgrade.output_folder import OutputFolder
from spectgrade.reports.commissioning import SCANS_TABLE, Commissioning, report_outliers
from spectgrade.reports.pages import write_page
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, silent

log = logging.getLogger(__name__)


class AdaptationSummary(TypedDict):
    scale: list[str]
    n_per_class: list[int]
    n_unlabelled: int
    n_refused: int
    outliers: dict[str, str]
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
    alignment: str = "auto",
    nudges: StrPath | None = None,
    audit: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> AdaptationSummary:
    """Fit a model to one camera, and to its readers, and write it to `out` as a new model.

    10 normals give the camera's gain and what its scans look like, and 20 its norms. A few
    labelled scans of each grade give the readers' thresholds. Returns what was `fitted`, and the
    results on these scans `before` and, cross-validated, `after`.

    Args:
        model: "builtin", or a model folder. It is not changed.
        data: A folder of scans, at any depth, with their labels. Without any, 20 or more scans
            give only the gain and what the scans look like.
        labels: The label table, if it is not in `data`.
        scale: The grades' names from normal upward, if they are not the model's.
        site: Add the camera under this name. Otherwise the new model is for this camera alone.
        convention: "radiological" or "neurological", for files that do not record their sides.
        alignment, nudges: As for `grade`.
        audit: Keep the normals that do not look normal out of the fit, as `outliers`, and refuse
            a folder in which most do not.

    >>> spectgrade.adapt("builtin", "scans", "our-model")["fitted"]
    ['level', 'familiar ranges', 'thresholds']
    """
    parent, site = Model.load(model), (site or "").strip()
    options = BatchAlignmentOptions.read(alignment, nudges)
    names = parent.scale if scale is None else scale
    source = LabelledFolder.open(data, labels, names, convention, options)
    inputs = [*source.paths, model_folder(model) / MANIFEST_NAME]
    with OutputFolder(
        out, "adapt", (*MODEL_ENTRIES, "evaluation"), overwrite=overwrite, inputs=inputs
    ) as folder:
        try:
            cohort = load_labelled(source, site, parent.manifest, progress)
            adaptation = Adaptation(parent, cohort, site, audit)
            (profile, step), outliers = adaptation.run(), adaptation.outliers
            scans, refused = cohort.scans, cohort.n_refused
            normals = [scan for scan, rank in zip(scans, cohort.ranks, strict=True) if rank == 0]
        except NoLabelsError:
            if source.scale.names != parent.scale:
                raise
            scans, refused = load_unlabelled(source, parent.manifest, progress)
            normals, outliers = [], copies_among(scans)
            originals = [scan for scan in scans if scan.name not in outliers]
            profile, step = UnlabelledAdaptation(parent, originals, site).run()
        replaced = replaced_profile(parent.manifest, site)
        if replaced and replaced.norms.any_age and not profile.norms.any_age:
            log.warning(
                "%s has norms for this camera, and the new model has none: it needs %d normals "
                "of its own. To keep z-scores and findings, add the earlier normals to %s.",
                *(model, LEAST_NORMALS, data),
            )
        changes = {
            "lineage": [*parent.manifest.lineage, step],
            "trained_on": "simulated" if step.simulated else parent.trained_on,
        }
        adapted = with_profile(parent.manifest, profile, step.scale).model_copy(update=changes)
        manifest = adapted.with_fingerprint()
        folder.begin(
            manifest.fingerprint, [CARD_NAME, SCANS_TABLE, *model_files(len(parent.weights))]
        )
        report_outliers(folder.path, scans, outliers)
        write_page(
            folder.path / CARD_NAME,
            "card.html",
            model=manifest,
            metrics=None,
            warnings=[],
            commissionings=[Commissioning(site, profile.norms, normals, outliers)],
            audited=audit,
        )
        Model(manifest, parent.weights, parent.normal).save(folder.path, overwrite=True)
        folder.finish()
    return {
        "scale": list(step.scale),
        "n_per_class": step.scans_per_grade,
        "n_unlabelled": step.unlabelled,
        "n_refused": refused,
        "outliers": outliers,
        "fitted": step.fitted,
        "gain": profile.gain,
        "before": step.before.model_dump(),
        "after": step.after.model_dump(),
        "advice": "" if profile.norms.any_age and profile.thresholds else WHAT_COUNTS_BUY,
        "trained_on": manifest.trained_on,
    }
