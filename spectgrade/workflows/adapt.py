"""`spectgrade adapt`."""

from collections.abc import Sequence
from typing import Any, TypedDict

from spectgrade.adaptation.labelled import WHAT_COUNTS_BUY, Adaptation, load_labelled, with_profile
from spectgrade.adaptation.unlabelled import UnlabelledAdaptation, load_unlabelled
from spectgrade.cohort.label_tables import NoLabelsError
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.model.folder import (
    CARD_NAME,
    MANIFEST_NAME,
    MODEL_ENTRIES,
    model_files,
    model_folder,
)
from spectgrade.model.model import Model
from spectgrade.output_folder import OutputFolder
from spectgrade.reports.pages import write_page
from spectgrade.storage.files import StrPath
from spectgrade.tasks import Progress, silent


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

    >>> spectgrade.adapt("builtin", "scans", "our-model")["fitted"]
    ['level', 'familiar ranges', 'thresholds']
    """
    parent, site = Model.load(model), (site or "").strip()
    source = LabelledFolder.open(data, labels, parent.scale if scale is None else scale, convention)
    inputs = [*source.paths, model_folder(model) / MANIFEST_NAME]
    with OutputFolder(out, "adapt", MODEL_ENTRIES, overwrite=overwrite, inputs=inputs) as folder:
        try:
            cohort = load_labelled(source, site, parent.manifest, progress)
            (profile, step), refused = Adaptation(parent, cohort, site).run(), cohort.n_refused
        except NoLabelsError:
            if source.scale.names != parent.scale:
                raise
            scans, refused = load_unlabelled(source, parent.manifest, progress)
            profile, step = UnlabelledAdaptation(parent, scans, site).run()
        changes = {
            "lineage": [*parent.manifest.lineage, step],
            "trained_on": "simulated" if step.simulated else parent.trained_on,
        }
        adapted = with_profile(parent.manifest, profile, step.scale).model_copy(update=changes)
        manifest = adapted.with_fingerprint()
        folder.begin(manifest.fingerprint, [CARD_NAME, *model_files(len(parent.weights))])
        write_page(folder.path / CARD_NAME, "card.html", model=manifest, metrics=None, warnings=[])
        Model(manifest, parent.weights, parent.normal).save(folder.path, overwrite=True)
        folder.finish()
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
