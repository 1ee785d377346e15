"""Training and grading speed beside their yardsticks. Both sides of a ratio come from one run."""

import math
import time
from pathlib import Path

import numpy as np
import torch
import workbench
from scipy.spatial.distance import pdist

from spectgrade.config_files import load_config
from spectgrade.training.fitting import fit_network
from spectgrade.training.pairing import pairing_features, scan_graph
from spectgrade.training.samples import Samples

YARDSTICKS = Path(__file__).with_name("yardsticks.py")
WARM_UP_STEPS = 3


def samples_for(preset: str) -> Samples:
    settings = load_config(preset).preprocessing
    return Samples.of(workbench.load(workbench.training_cohort(), settings))


def samples_a_second(samples: Samples, preset: str, steps: int, **changes: object) -> float:
    brief = {"training.epochs": 1, "training.min_steps": steps, "training.patience": 0}
    config, clock = load_config(preset, brief | changes), []
    rng = np.random.default_rng(0)
    fit_network(samples, config, torch.device("cpu"), rng, lambda *_: clock.append(time.time()))
    return config.training.batch_size / np.diff(clock[WARM_UP_STEPS:]).mean()


def seconds(job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def training() -> dict:
    crops, volumes, config = samples_for("default"), samples_for("paper"), load_config()

    def graphs() -> None:
        scan_graph(pairing_features(crops.side_matched_crops(), config), crops.ranks, config)

    # A quarter of the volumes, scaled up by the number of pairs.
    some = volumes.crops[::4].reshape(127, -1)
    to_all = math.comb(508, 2) / math.comb(127, 2)
    first_stage = {"rebalancing.method": "none"}
    return {
        "samples a second, default": samples_a_second(crops, "default", 400),
        "samples a second, published": samples_a_second(volumes, "paper", 16, **first_stage),
        "seconds for the graphs": seconds(graphs),
        "seconds for SciPy's distances on whole volumes": seconds(lambda: pdist(some)) * to_all,
    }


def grading() -> dict:
    model, scans = workbench.model(), workbench.linked_scans(1000)
    one, out = min(scans.iterdir()), ("--out", workbench.WORK / "speed", "--overwrite")

    def median_seconds(times: int, run, *arguments: object) -> float:
        return float(np.median([run(*arguments)["seconds"] for _ in range(times)]))

    timed, python = workbench.timed, workbench.timed_python
    return {
        "seconds for 1,000 scans, grade": median_seconds(3, timed, "grade", model, scans, *out),
        "seconds for 1,000 scans, loop": median_seconds(1, python, YARDSTICKS, "network", scans),
        "seconds for 1,000 scans, reading": median_seconds(1, python, YARDSTICKS, "read", scans),
        "seconds to simulate 100 scans": median_seconds(1, timed, "simulate", "--scans", 100, *out),
        "seconds for one scan": median_seconds(5, timed, "grade", model, one, *out),
        "seconds to import torch": median_seconds(5, python, "-c", "import torch"),
    }


def main() -> None:
    print("train, 508 scans:", [workbench.training_run(seed)[1] for seed in workbench.SEEDS])
    figures = workbench.once("speed-grading", grading) | workbench.once("speed-training", training)
    for name, value in figures.items():
        print(f"{name}: {value:.2f}")


if __name__ == "__main__":
    main()
