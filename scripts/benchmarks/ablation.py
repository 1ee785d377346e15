"""What each part of the default earns.

A variant is one network on a whole training cohort, calibrated on the next seed's training cohort.
That costs a fifth of five folds, whose out-of-fold predictions it stands in for.
"""

from functools import cache, partial

import accuracy
import numpy as np
import torch
import workbench
from scoring import Scores

from spectgrade.config import Preprocessing
from spectgrade.config_files import load_config, parse_assignments
from spectgrade.model.calibration import Calibration
from spectgrade.networks.torch_inference import in_chunks
from spectgrade.ordinal.decision import decision_costs, least_cost_grade
from spectgrade.training.batches import Samples
from spectgrade.training.fitting import fit_network


def _without(*augmentations: str) -> str:
    return " ".join(f"augmentation.{name}=0" for name in augmentations)


VARIANTS = {
    "one network": "",
    "balanced batches": "rebalancing.method=balanced-batches",
    "no rebalancing": "rebalancing.method=none",
    "no blur, gain or noise": _without("blur_fwhm_mm", "gain", "noise"),
    "no shared hemispheres": "network.backbone=compact",
    "softmax": "network.head=softmax",
}


def _grades(changes: str, seed: int, cohorts: list[Samples], tests: list[Samples]) -> list:
    config = load_config("default", parse_assignments(changes.split()))
    network = fit_network(cohorts[seed], config, torch.device("cpu"), np.random.default_rng(seed))

    def log_q(samples: Samples) -> np.ndarray:
        views = (samples.crops, samples.crops[:, ::-1].copy())
        return np.mean([in_chunks(network, network, view).double().numpy() for view in views], 0)

    other, rebalanced = cohorts[(seed + 1) % len(cohorts)], config.rebalancing.method != "none"
    calibration = Calibration.fit(log_q(other), other.ranks, rebalanced=rebalanced, coverage=0.9)
    costs = decision_costs("amae", np.array(calibration.class_priors), ())
    return [least_cost_grade(calibration.probabilities(log_q(t)), costs).tolist() for t in tests]


@cache
def _material() -> tuple[list[Samples], list[Samples]]:
    training = [
        workbench.loaded(workbench.training_cohort(s), Preprocessing()) for s in workbench.SEEDS
    ]
    return list(map(Samples.of, training)), list(map(Samples.of, accuracy.test_cohorts()))


def _runs(variants: list[str]) -> dict[str, list]:
    jobs = [(changes, seed) for changes in variants for seed in workbench.SEEDS]
    dataset = _material()
    grades = iter(workbench.on_all_cores(lambda job: _grades(*job, *dataset), jobs))
    return {changes: [next(grades) for _ in workbench.SEEDS] for changes in variants}


def main() -> None:
    runs, variants = {}, list(VARIANTS.values())
    for at in range(0, len(variants), 2):  # Two at a time keep two cores busy.
        runs |= workbench.once(f"ablation-{at}", partial(_runs, variants[at : at + 2]))
    scores = {
        name: [Scores(site, accuracy.truth()) for site in zip(*runs[changes], strict=True)]
        for name, changes in VARIANTS.items()
    }
    print("AMAE (simulated) on the training sites and the unseen site, and its change")
    for name, both in scores.items():
        pairs = zip(both, scores["one network"], strict=True)
        print(name, *(f"{one.amae:.3f} | {one.minus(base)}" for one, base in pairs), sep=" | ")


if __name__ == "__main__":
    main()
