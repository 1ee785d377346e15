"""The paper preset, shortened to one network and 30 epochs a stage, beside the default model."""

import time
from functools import partial

import accuracy
import numpy as np
import torch
import workbench
from scoring import Scores, median_grade

from spectgrade.config_files import load_config
from spectgrade.networks.torch_inference import TorchEnsemble
from spectgrade.training.batches import Samples
from spectgrade.training.fitting import fit_network


def run(seed: int) -> dict:
    config = load_config("paper", {"training.epochs": 30})
    samples = Samples.of(workbench.load(workbench.training_cohort(seed), config.preprocessing))
    start = time.perf_counter()
    network = fit_network(samples, config, torch.device("cpu"), np.random.default_rng(seed))
    minutes, grades = (time.perf_counter() - start) / 60, []
    for folder in (workbench.test_cohort(), workbench.unseen_cohort()):
        scans = workbench.streamed(folder, config.preprocessing)
        log_q = [TorchEnsemble([network]).log_probabilities(scan.crop) for scan in scans]
        grades.append(median_grade(np.exp(log_q)).tolist())
    return {"minutes": minutes, "grades": grades}


def main() -> None:
    runs = [workbench.once(f"paper-{seed}", partial(run, seed)) for seed in workbench.SEEDS]
    seen, unseen = (Scores([r["grades"][at] for r in runs], accuracy.truth()) for at in (0, 1))
    default, _ = accuracy.scores("default")
    print(f"shortened paper preset (simulated): {seen}")
    print(f"  unseen site: {unseen}\n  a rise of {unseen.minus(seen)}")
    print(f"  the default's AMAE is lower by a share of {default.share_below(seen)}")
    print(f"  minutes of training: {[round(r['minutes'], 1) for r in runs]}")


if __name__ == "__main__":
    main()
