"""Cohorts and models that the benchmarks share. Whatever is finished is kept and used again."""

import csv
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import spectgrade

WORK = Path(sys.argv[1])
# The design was chosen on cohorts with seeds above 100.
TRAINING_SEED, TEST_SEED = 11, 12


def once(name: str, job) -> dict:
    """The stored figures of a job, which is run only if there are none."""
    record = WORK / f"{name}.json"
    if not record.exists():
        figures = job()
        record.write_text(json.dumps(figures))
    return json.loads(record.read_text())


def timed(*arguments: object) -> dict:
    """Run a command as a user would, in a process of its own."""
    command = [sys.executable, "-m", "spectgrade", *map(str, arguments)]
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        sys.exit(f"Failed: {command}")
    return {"seconds": time.perf_counter() - start, "peak_gb": usage.ru_maxrss / 2**20}


def cohort(name: str, **options) -> Path:
    def simulate() -> dict:
        start = time.perf_counter()
        folder = spectgrade.simulate(WORK / name, overwrite=True, **options)
        return {
            "scans_per_second": len(rows(folder / "labels.csv")) / (time.perf_counter() - start)
        }

    print(name, once(name, simulate))
    return WORK / name


def training_cohort() -> Path:
    return cohort("training", seed=TRAINING_SEED)


def test_cohort() -> Path:
    return cohort("test", scans=[500] * 4, seed=TEST_SEED)


def model(seed: int = 0) -> Path:
    data, out = training_cohort(), WORK / f"model-{seed}"
    print(out.name, once(out.name, lambda: timed("train", data, "--out", out, "--seed", seed)))
    return out


def grades(trained: Path, data: Path) -> list[dict[str, str]]:
    out = WORK / f"{trained.name}-on-{data.name}"
    print(out.name, once(out.name, lambda: timed("grade", trained, data, "--out", out)))
    return rows(out / "grades.csv")


def rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def column(table: list[dict[str, str]], name: str) -> np.ndarray:
    return np.array([float(row[name] or "nan") for row in table])
