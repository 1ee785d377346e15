"""`spectgrade resample`."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from spectgrade.cohort.cohort import Cohort
from spectgrade.cohort.labelled_folder import LabelledFolder
from spectgrade.config_files import load_config
from spectgrade.errors import SpectgradeError
from spectgrade.geometry.mni import MNI_AFFINE, mirrored
from spectgrade.geometry.volume import Volume
from spectgrade.measurement.pipeline import restore_uptake
from spectgrade.ordinal.frontier import frontier_distribution
from spectgrade.ordinal.graph import blend, shortfall
from spectgrade.readers.nifti_output import nifti_image, write_nifti
from spectgrade.readers.record import Header
from spectgrade.reports.figures import render
from spectgrade.reports.graph_figure import draw_graph
from spectgrade.running.local import Cost
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, silent
from spectgrade.training.pairing import pairing_features, scan_graph
from spectgrade.training.samples import Samples
from spectgrade.workflows.earlier_runs import config_of, unfinished_release

_OUTPUTS = ("synthetic", "labels.csv", "graph.png")
_COLUMNS = ("filename", "grade", "origin", "parent_a", "parent_b", "delta", "parent_b_mirrored")
# Blends come grade by grade, and share their parents. Each takes 3.6 MB.
_PARENTS_KEPT = 160


class ResampleCounts(TypedDict):
    scale: list[str]
    n_per_class: list[int]
    n_synthetic_per_class: list[int]
    n_refused: int


def resample(
    data: StrPath,
    out: StrPath,
    *,
    labels: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    scale: str | Sequence[str] | None = None,
    convention: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ResampleCounts:
    """Write the synthetic volumes that bring every grade up to the largest, and draw the graph.

    Returns the counts `n_per_class`, `n_synthetic_per_class` and `n_refused`, with the `scale`.
    `train` does its own resampling inside each fold, and does not need this output.

    Args:
        data: A folder of scans, at any depth, with their labels.
        labels: The label table, if it is not in `data`.
        settings: Changes to the default config, such as `{"rebalancing.frontier": "gamma"}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.

    >>> counts = spectgrade.resample("scans", "balanced")
    >>> counts["n_per_class"], counts["n_synthetic_per_class"]
    ([12, 5, 5, 6], [0, 7, 7, 6])
    """
    check_seed(seed)
    release = "" if overwrite else unfinished_release(out, "resample")
    config = config_of(release, load_config("default", settings))
    if config.rebalancing.method != "ogo-sp":
        raise SpectgradeError("resample needs rebalancing.method to be ogo-sp.")
    frontier = frontier_distribution(config.rebalancing.frontier, config.rebalancing.quantiles)
    source = LabelledFolder.open(data, labels, scale, convention)
    if Path(out).resolve() == Path(data).resolve():
        raise SpectgradeError(f"--out must differ from the data folder {data}.")
    with OutputFolder(
        out, "resample", _OUTPUTS, overwrite=overwrite, inputs=source.paths
    ) as folder:
        cohort = source.load_usable(config.preprocessing, 1, progress)
        features = pairing_features(Samples.of(cohort).side_matched_crops(), config)
        graph, rng = scan_graph(features, cohort.ranks, config), np.random.default_rng(seed)
        lacking = shortfall(cohort.ranks)
        blends = {grade: graph.draw(grade, n, frontier, rng) for grade, n in lacking.items()}
        recipes = [
            recipe
            for made in blends.values()
            for recipe in zip(made.anchors, made.partners, made.deltas, strict=True)
        ]
        names = [f"synthetic/blend-{index + 1:04d}.nii.gz" for index in range(len(recipes))]
        call = [cohort.fingerprint, config.model_dump(mode="json"), seed]
        folder.begin(call, [*names, "labels.csv", "graph.png"])

        @lru_cache(_PARENTS_KEPT)
        def volume_of(row: int) -> np.ndarray:
            return np.nan_to_num(restore_uptake(cohort.scans[row]).uptake)

        def write(index: int) -> dict[str, object]:
            return _write_blend(folder.path, names[index], cohort, volume_of, *recipes[index])

        cost = Cost(seconds=0.05, in_this_process=True)
        rows = list(source.runner.map(write, range(len(names)), cost, "Blending scans", progress))
        write_csv(folder.path / "labels.csv", _COLUMNS, rows)
        figure = draw_graph(graph, features, blends, cohort.scale.names, simulated=cohort.simulated)
        write_bytes(folder.path / "graph.png", render(figure, "png"))
        folder.finish()
    return {
        "scale": list(cohort.scale.names),
        "n_per_class": np.bincount(cohort.ranks).tolist(),
        "n_synthetic_per_class": [lacking.get(grade, 0) for grade in range(len(cohort.scale))],
        "n_refused": cohort.n_refused,
    }


def _write_blend(
    folder: Path,
    name: str,
    cohort: Cohort,
    volume_of: Callable[[int], np.ndarray],
    anchor: int,
    partner: int,
    delta: float,
) -> dict[str, object]:
    first, second = cohort.scans[anchor], cohort.scans[partner]
    start, end = volume_of(anchor), volume_of(partner)
    # The anchor keeps its sides, and the partner's worse side is turned to match.
    opposite = first.left_is_worse != second.left_is_worse
    volume = Volume(blend(start, mirrored(end) if opposite else end, delta), MNI_AFFINE)
    write_nifti(folder / name, nifti_image(volume, Header(origin="synthetic"), in_mni=True))
    parents = (first.name, second.name)
    row = (name, cohort.ranks[anchor], "synthetic", *parents, delta, str(opposite).lower())
    return dict(zip(_COLUMNS, row, strict=True))
