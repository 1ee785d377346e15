"""Whether saliency finds one-sided lesions."""

import numpy as np
import torch
import workbench

from spectgrade.model.model import Model
from spectgrade.networks.network import GradingNetwork
from spectgrade.networks.torch_inference import weights_of
from spectgrade.readers.nifti import nifti_image
from spectgrade.readers.raw_scan import Header
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.simulation.scanner import NAMED_CAMERAS
from spectgrade.workflows.load_scan import load_scan

LESIONS = 60


def one_sided_lesions():
    """Simulated normals, one of whose posterior putamina loses 30 to 70% of its binding."""
    rng = np.random.default_rng(14)
    for index, patient in enumerate(draw_patients([LESIONS, 0, 0, 0], rng)):
        loss, affected = rng.uniform(0.3, 0.7), patient.binding[patient.worse_side]
        affected["posterior_putamen"] *= 1 - loss
        affected["anterior_putamen"] *= 1 - 0.6 * loss
        scan, _ = examine(patient, NAMED_CAMERAS[index % len(NAMED_CAMERAS)], rng, native=False)
        yield patient.worse_side, load_scan(nifti_image(scan, Header(), in_mni=True))


def main() -> None:
    folder = workbench.model()
    model = Model.load(folder)
    torch.manual_seed(0)
    untrained = [weights_of(GradingNetwork(model.manifest.config, 4)) for _ in model.weights]
    shuffled = Model(model.manifest, untrained, model.normal)
    lesions = list(one_sided_lesions())
    for method in ("occlusion", "grad-cam"):
        hits, likeness = [], []
        for side, scan in lesions:
            evidence = model.saliency_map(scan, method)
            x = np.unravel_index(evidence.argmax(), evidence.shape)[0] - (len(evidence) - 1) / 2
            hits.append(x < 0 if side == "left" else x > 0)
            other = shuffled.saliency_map(scan, method)
            likeness.append(
                np.corrcoef(evidence.ravel(), other.ravel())[0, 1] if other.any() else 0
            )
        print(
            f"{method} (simulated): peak on the affected side in {np.mean(hits):.0%}; "
            f"median correlation with random weights' map {np.median(likeness):.2f}"
        )


if __name__ == "__main__":
    main()
