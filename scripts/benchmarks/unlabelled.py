"""Whether a camera's level can be fitted to 40 unlabelled scans, as a mixture of the grades."""

import numpy as np
import workbench

from spectgrade import ordinal_metrics
from spectgrade.config import Preprocessing
from spectgrade.model.level import binding_level
from spectgrade.model.stored import StoredModel
from spectgrade.ordinal.decision import decision_costs, least_cost_grade

MIXES = {"25%": [10, 6, 8, 16], "50%": [20, 4, 6, 10], "75%": [30, 2, 3, 5]}
_ROUNDS = 10


def probabilities(model: StoredModel, scans: list, gain: float | None) -> np.ndarray:
    profile = model.manifest.general_profile.model_copy(update={"gain": gain})
    log_q = np.array([model.log_probabilities(scan.crop, gain) for scan in scans])
    return model.manifest.calibration_for(profile).probabilities(log_q)


def mixture_gain(model: StoredModel, scans: list) -> float:
    """Expectation-maximisation of the level and the mix, with the model as the components."""
    levels = [binding_level(scan.crop, model.normal) for scan in scans]
    gain, mix = None, np.array(model.manifest.calibration.shares)
    for _ in range(_ROUNDS):
        weights = probabilities(model, scans, gain) * mix / model.manifest.calibration.shares
        weights /= weights.sum(axis=1, keepdims=True)
        mix = weights.mean(axis=0)
        gain = binding_level(model.normal, model.normal) / np.average(levels, weights=weights[:, 0])
    return gain


def amae(model: StoredModel, test, gain: float | None) -> float:
    costs = decision_costs("amae", np.array(model.manifest.calibration.shares), ())
    grades = least_cost_grade(probabilities(model, test.scans, gain), costs)
    return ordinal_metrics(test.ranks, grades, n_grades=4)["amae"]


def trial(name: str, models: list, folder) -> None:
    test, table = workbench.loaded(folder, Preprocessing()), {}
    for seed, model in enumerate(StoredModel(one, "cpu") for one in models):
        table.setdefault("not adapted", []).append(amae(model, test, None))
        for share, counts in MIXES.items():
            by_grade = [np.flatnonzero(test.ranks == grade) for grade in range(4)]
            rows = np.hstack([own[seed * n :][:n] for own, n in zip(by_grade, counts, strict=True)])
            gain = mixture_gain(model, [test.scans[row] for row in rows])
            table.setdefault(f"{share} normal", []).append(amae(model, test, gain))
    print(f"{name}, AMAE (simulated):", {key: round(np.mean(row), 3) for key, row in table.items()})


def main() -> None:
    trained = list(map(workbench.model, workbench.SEEDS))
    trial("trained, on a camera with lower binding", trained, workbench.unseen_cohort())
    trial("trained, on its own cameras", trained, workbench.test_cohort())
    trial("builtin, on the foreign simulator", ["builtin"] * 3, workbench.foreign_test_cohort())


if __name__ == "__main__":
    main()
