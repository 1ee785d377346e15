"""`spectgrade resample`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spectgrade.cohort.dataset import Cohort
from spectgrade.cohort.loading import DataSet
from spectgrade.errors import SpectgradeError
from spectgrade.imaging.laterality import Convention
from spectgrade.imaging.loading import load_in_mni
from spectgrade.imaging.nifti import write_nifti
from spectgrade.imaging.volume import MNI_AFFINE, Volume, mirrored
from spectgrade.ordinal.frontier import frontier_distribution
from spectgrade.ordinal.graph import shortfall
from spectgrade.reports.figures import rendered
from spectgrade.reports.graph_figure import draw_graph
from spectgrade.settings import load_config
from spectgrade.storage.csv_output import write_csv
from spectgrade.storage.files import StrPath, write_bytes
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, check_seed, map_in_threads, silent
from spectgrade.training.pairing import pairing_features, scan_graph
from spectgrade.training.samples import Samples

_COLUMNS = ("filename", "grade", "origin", "parent_a", "parent_b", "delta", "parent_b_mirrored")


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
) -> dict[str, Any]:
    """Write the synthetic volumes that bring every grade up to the largest, and draw the graph.

    Returns the counts `n_per_class`, `n_synthetic_per_class` and `n_refused`, with the `scale`.
    `train` does its own resampling inside each fold, and does not need this output.

    Args:
        data: A folder of scans, at any depth, with their labels.
        labels: The label table, if it is not in `data`.
        settings: Changes to the default config, such as `{"rebalancing.frontier": "gamma"}`.
        scale: The grades' names from normal upward, unless they are the usual four.
        convention: "radiological" or "neurological", for files that do not record their sides.
    """
    check_seed(seed)
    config = load_config("default", settings)
    if config.rebalancing.method != "ogo-sp":
        raise SpectgradeError("resample needs rebalancing.method to be ogo-sp.")
    frontier = frontier_distribution(config.rebalancing.frontier, config.rebalancing.quantiles)
    source = DataSet.at(data, labels, scale, convention)
    folder = OutputFolder(
        Path(out), "resample", ("synthetic", "labels.csv", "graph.png"), overwrite
    )
    folder.check(inputs=source.paths)
    if folder.path.resolve() == Path(data).resolve():
        raise SpectgradeError(f"--out must differ from the data folder {data}.")
    cohort = source.usable(config.preprocessing, 1, progress)
    folder.begin([cohort.fingerprint, config.model_dump(mode="json"), seed])

    features = pairing_features(Samples.of(cohort).side_matched_crops(), config)
    graph, rng = scan_graph(features, cohort.ranks, config), np.random.default_rng(seed)
    lacking = shortfall(cohort.ranks)
    blends = {grade: graph.draw(grade, count, frontier, rng) for grade, count in lacking.items()}
    recipes = [
        recipe
        for made in blends.values()
        for recipe in zip(made.anchors, made.partners, made.deltas, strict=True)
    ]

    def write(index: int) -> dict[str, object]:
        name = f"synthetic/blend-{index + 1:04d}.nii.gz"
        return _write_blend(folder.path, name, cohort, source.convention, *recipes[index])

    rows = list(map_in_threads(write, range(len(recipes)), "Blending scans", progress))
    write_csv(folder.path / "labels.csv", _COLUMNS, rows)
    figure = draw_graph(graph, features, blends, cohort.scale.names, simulated=cohort.simulated)
    write_bytes(folder.path / "graph.png", rendered(figure, "png"))
    folder.finish()
    return {
        "scale": list(cohort.scale.names),
        "n_per_class": np.bincount(cohort.ranks).tolist(),
        "n_synthetic_per_class": [lacking.get(grade, 0) for grade in range(len(cohort.scale))],
        "n_refused": sum(finding.status == "refused" for finding in cohort.findings),
    }


def _write_blend(
    folder: Path,
    name: str,
    cohort: Cohort,
    convention: Convention | None,
    anchor: int,
    partner: int,
    delta: float,
) -> dict[str, object]:
    start, end = (
        np.nan_to_num(load_in_mni(cohort.files[parent], convention).volume.voxels)
        for parent in (anchor, partner)
    )
    # The anchor keeps its sides, and the partner's worse side is turned to match.
    opposite = cohort.scans[anchor].left_is_worse != cohort.scans[partner].left_is_worse
    voxels = start + np.float32(delta) * ((mirrored(end) if opposite else end) - start)
    write_nifti(folder / name, Volume(voxels, MNI_AFFINE, "synthetic"), in_mni=True)
    parents = (cohort.files[anchor].name, cohort.files[partner].name)
    row = (name, cohort.ranks[anchor], "synthetic", *parents, delta, str(opposite).lower())
    return dict(zip(_COLUMNS, row, strict=True))
