"""How often each test finds a difference where there is none, over 1,000 seeded trials."""

import numpy as np
import workbench

from spectgrade.comparison.dataset import Dataset
from spectgrade.comparison.ranking import rank_methods
from spectgrade.comparison.task import Task
from spectgrade.evaluation import bootstrap
from spectgrade.evaluation.agreement import agreement
from spectgrade.evaluation.bootstrap import Cases
from spectgrade.evaluation.graders import metrics_of_grades
from spectgrade.evaluation.significance import delong_test, swap_test
from spectgrade.scale import Scale

TRIALS = 1000
PATIENTS = 60
SITES, REPEATS = 4, 10


def opinions(count: int, most_scans: int, rng: np.random.Generator):
    """Equally good graders. Most of a grader's error is the same in all of a patient's scans."""
    patients = np.repeat(np.arange(PATIENTS), rng.integers(1, most_scans + 1, PATIENTS))
    severity = 4 * rng.random(PATIENTS)[patients] ** 1.6
    errors = rng.normal(0, 0.5, (count, PATIENTS))[:, patients]
    scores = severity + errors + rng.normal(0, 0.2, errors.shape)
    return severity.astype(int), patients, scores, scores.clip(0, 3).astype(int)


def paired(most_scans: int, rng: np.random.Generator) -> dict[str, bool]:
    true, patients, scores, grades = opinions(4, most_scans, rng)
    first, second = (Cases(Scale(), true, one, None, patients) for one in grades[:2])
    names = ("sensitivity", "specificity", "AMAE", "kappa")
    p_values = dict(zip(names, swap_test(first, second, metrics_of_grades, rng), strict=True))
    p_values["AUC"] = delong_test(true > 0, *scores[:2], patients)
    readers = {str(n): np.where(rng.random(len(true)) < 0.15, -1, grades[n]) for n in (1, 2, 3)}
    low, high = agreement(first, readers, rng)["intervals"]["difference"]
    return {name: p < 0.05 for name, p in p_values.items()} | {"readers": not low <= 0 <= high}


def site_split(rng: np.random.Generator) -> bool:
    """The methods are deterministic, so all repeats are alike."""
    true, patients, scores, grades = opinions(2, 2, rng)
    outcomes = [
        (
            Task(str(method), None, repeat, site, held, 0, "cpu"),
            {"grades": grades[method, held], "severity": scores[method, held], "seconds": 0},
        )
        for method in range(2)
        for repeat in range(REPEATS)
        for site in range(SITES)
        for held in [patients % SITES == site]
    ]
    dataset = Dataset(Scale(), true, patients, true[:, None])
    return rank_methods(outcomes, dataset, 0, by_site=True).pairs[0]["p"] < 0.05


def trial(seed: int) -> dict[str, bool]:
    rng, rejected = np.random.default_rng(seed), {}
    bootstrap.REPLICATES = 200  # Enough for a standard error.
    for scans, kind in ((1, "one scan each"), (4, "repeated scans")):
        rejected |= {f"{name}, {kind}": one for name, one in paired(scans, rng).items()}
    bootstrap.REPLICATES = 2  # The comparison's intervals are not under test.
    return rejected | {"compare, by site": site_split(rng)}


def main() -> None:
    trials = workbench.on_all_cores(trial, range(TRIALS))
    for name in trials[0]:
        print(f"{name} (simulated): {np.mean([one[name] for one in trials]):.1%}")


if __name__ == "__main__":
    main()
