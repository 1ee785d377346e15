"""`spectgrade latent`."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from spectgrade.cohort.feature_table import FeatureTable, read_feature_table
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.errors import SpectgradeError, did_you_mean
from spectgrade.model.stored import StoredModel
from spectgrade.ordinal.embeddings import EMBEDDINGS
from spectgrade.ordinal.ordinality import NORMALISATIONS, Ordinality, ordinality, scorable
from spectgrade.reports import wording
from spectgrade.reports.figures import render
from spectgrade.reports.latent_figure import draw_views
from spectgrade.reports.pages import data_uri, write_page
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, with_nulls
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, silent

log = logging.getLogger(__name__)

_OUTPUTS = ("ordinality.csv", "report.html")


class LatentSummary(TypedDict):
    results: list[dict[str, Any]]
    """The columns `ic_k` and `dfo_k` depend on the scale."""
    notes: list[str]
    n_refused: int


def latent(
    model: StrPath | None = None,
    data: StrPath | None = None,
    *,
    out: StrPath,
    table: StrPath | None = None,
    labels: StrPath | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    fold: int = 1,
    normalisation: str = "end-class",
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> LatentSummary:
    """Picture a feature space in seven ways, and score how well each shows the grades' order.

    Give a `model` and labelled `data`, or a `table`. Returns the `results` as in ordinality.csv,
    the `notes` on its page, and `n_refused`.

    Args:
        table: A CSV of features with the label last. They are used as they are, unscaled.
        scale: For a table whose labels are names.
        fold: Whose network to use. Each fold's has a feature space of its own.
        normalisation: Of the intersection: "end-class", as in the published tables, or "per-class".

    >>> summary = spectgrade.latent("model", "scans", out="latent")
    >>> [row["method"] for row in summary["results"]]
    ['BVP', 'PCA', 't-SNE', 'LDA', 'Isomap', 'MDS', 'LSDA']
    """
    check_seed(seed)
    if normalisation not in NORMALISATIONS:
        hint = did_you_mean(normalisation, NORMALISATIONS)
        raise SpectgradeError(f"Unknown --normalisation '{normalisation}'. {hint}")
    inputs = (model, data, table, labels)
    with OutputFolder(out, "latent", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        if table and not model:
            space, notes, refused, origin = read_feature_table(Path(table), scale), [], 0, None
            source = f"the table {Path(table).name}"
        elif model and data and not (table or scale):
            space, refused, origin = _network_features(
                model, data, labels, convention, fold, progress
            )
            scans, network = (Path(folder).resolve().name for folder in (data, model))
            source = f"the scans in '{scans}', as the model '{network}' sees them"
            notes = [
                f"The features are from fold {fold}'s network. "
                "Scans that it was trained on look better ordered than new ones."
            ]
            if origin == "simulated":
                notes.append(wording.SIMULATED_MODEL)
        else:
            raise SpectgradeError("Give either MODEL and DATA, or --table CSV with any --scale.")
        views, ranks, remarks = _embed(space, normalisation, seed, progress)
        notes += remarks
        rows = with_nulls(
            [_row(method, scores) | {"trained_on": origin} for method, (_, scores) in views.items()]
        )
        folder.begin(rows, _OUTPUTS)
        write_csv(folder.path / "ordinality.csv", list(rows[0]), rows)
        figure = draw_views(views, ranks, space.scale.names)
        write_page(
            folder.path / "report.html",
            "latent.html",
            source=source,
            normalisation=normalisation,
            rows=rows,
            notes=notes,
            samples=(len(ranks), space.features.shape[1]),
            image=data_uri(render(figure, "svg"), "image/svg+xml"),
        )
        folder.finish()
    return {"results": rows, "notes": notes, "n_refused": refused}


def _embed(
    space: FeatureTable, normalisation: str, seed: int, progress: Progress
) -> tuple[dict[str, tuple[np.ndarray, Ordinality]], np.ndarray, list[str]]:
    """Each method's points and scores, the ranks of those points, and notes on what is left out."""
    kept = scorable(space.ranks)
    features, ranks = space.features[kept], space.ranks[kept]
    if len(set(ranks)) < 2 or not np.ptp(features, axis=0).any():
        raise SpectgradeError("Expected two grades with two samples each, and features that vary.")
    notes = [
        f"The grade {space.scale.names[rank]} has one sample and so no ellipse. It is left out."
        for rank in space.ranks[~kept]
    ]
    if len(set(ranks)) == 2:
        notes.append("DFO is undefined for two grades.")

    views = {}
    for done, (method, embed) in enumerate(EMBEDDINGS.items(), 1):
        try:
            # They warn of collinear features and split neighbour graphs, and cope with both.
            with warnings.catch_warnings(action="ignore"):
                points = np.asarray_chkfinite(embed(features, ranks, seed))
            views[method] = points, ordinality(points, ranks, normalisation)
        except (ValueError, IndexError) as error:
            notes.append(f"{method} cannot embed these features: {error}")
        progress("Embedding", done, len(EMBEDDINGS))
    return views, ranks, notes


def _network_features(
    model: StrPath,
    data: StrPath,
    labels: StrPath | None,
    convention: str | None,
    fold: int,
    progress: Progress,
) -> tuple[FeatureTable, int, str]:
    trained = StoredModel(model, "cpu")
    manifest = trained.manifest
    if not 1 <= fold <= len(manifest.weights):
        raise SpectgradeError(f"--fold must be from 1 to {len(manifest.weights)}; found {fold}.")
    source = LabelledFolder.open(data, labels, manifest.scale, convention)
    cohort = source.load_usable(manifest.config.preprocessing, 0, progress)
    if not cohort.scans:
        raise SpectgradeError(f"{data} has no usable labelled scan. Try 'spectgrade check'.")
    features = trained.features(fold - 1, np.stack([scan.crop for scan in cohort.scans]))
    refused = cohort.n_refused
    return FeatureTable(features, cohort.ranks, cohort.scale), refused, manifest.trained_on


def _row(method: str, scores: Ordinality) -> dict[str, Any]:
    return {
        "method": method,
        "mean_ic": scores.intersection.mean(),
        "bs": int(scores.severe_intersection),
        "mean_dfo": scores.mean_deviation,
        **{f"ic_{k}": value for k, value in zip(scores.grades, scores.intersection, strict=True)},
        **{f"dfo_{k}": value for k, value in zip(scores.grades, scores.deviation, strict=True)},
    }
