"""The bundled model on the foreign simulator and the real GE scan, as it is and adapted."""

from dataclasses import replace

import numpy as np
import workbench
from foreign_scans import DATA
from scoring import show

from spectgrade import Model, load_scan
from spectgrade.config import Preprocessing
from spectgrade.results.rules import lower_side
from spectgrade.simulation.disease import published_mix

GE_SCAN = DATA / "scans/ge_datscan_native.dcm"
CLEARLY_HEALTHY_LOSS = 0.1


def as_it_is(test) -> None:
    frame = workbench.results("builtin", test)
    healthy = frame[frame.posterior_loss < CLEARLY_HEALTHY_LOSS]
    lost = frame[frame.posterior_loss >= 0.5]
    print(
        f"builtin (simulated): {healthy.grade.eq(0).mean():.1%} of {len(healthy)} healthy scans "
        f"normal; {lost.grade.gt(0).mean():.1%} of {len(lost)} with half a posterior putamen lost "
        f"found; Spearman {frame.severity.corr(frame.true_severity, method='spearman'):.3f}; "
        f"healthy putamen SBRs {healthy.sbr_putamen_right.quantile([0.01, 0.99]).round(2).tolist()}"
    )
    show("builtin", [frame])


def lesions_in_the_real_scan() -> None:
    model, volume, scan = Model.load("builtin"), workbench.volume_of(GE_SCAN), load_scan(GE_SCAN)
    to_mni = np.linalg.inv(scan.pose) @ volume.affine
    places = np.tensordot(to_mni[:3, :3], np.indices(volume.voxels.shape), 1).T + to_mni[:3, 3]
    background = np.median(volume.voxels[np.linalg.norm(places - (0, -40, 25), axis=-1).T < 35])
    for name, x in (("no", 0), ("left", -28), ("right", 28)):
        distance = np.linalg.norm((places - (x, -6, 2)) / (14, 17, 16), axis=-1).T
        loss = 0.6 * np.exp(-(distance**4)) if x else 0
        voxels = volume.voxels - loss * (volume.voxels - background).clip(0)
        lesioned = workbench.measured(replace(volume, voxels=voxels), Preprocessing())
        result = model.grade(lesioned)
        side = lower_side(result, sides_known=True)
        print(
            f"GE scan, {name} lesion: {result.status}, {result.grade_name} ({result.grade_low} to "
            f"{result.grade_high}), severity {result.severity:.2f}, side {side!r}"
        )


def adapted_beside_trained(test) -> None:
    frames = {"trained on 508": [], "20 labelled": [], "40 labelled": [], "20 normals": []}
    for seed in workbench.SEEDS:
        data = workbench.foreign_cohort(f"foreign-{seed}", published_mix(508), 51 + seed)
        frames["trained on 508"].append(workbench.results(workbench.trained(data, seed), test))
        for name, counts in (
            ("20 labelled", [5] * 4),
            ("40 labelled", [10] * 4),
            ("20 normals", [20, 0, 0, 0]),
        ):
            rows = workbench.some_rows(data, counts, 0)
            few = workbench.subset(f"{data.name}-{name.replace(' ', '-')}", (data, rows))
            frames[name].append(workbench.results(workbench.adapted("builtin", few), test))
    for name, by_seed in frames.items():
        show(name, by_seed)


def main() -> None:
    lesions_in_the_real_scan()
    as_it_is(workbench.foreign_test_cohort())
    adapted_beside_trained(workbench.foreign_test_cohort())


if __name__ == "__main__":
    main()
