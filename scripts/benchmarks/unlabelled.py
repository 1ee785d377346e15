"""Whether a camera's gain can be fitted to 40 unlabelled scans, as a mixture of the grades."""

import numpy as np
import workbench

from spectgrade import ordinal_metrics
from spectgrade.adaptation.unlabelled import mixture_gain
from spectgrade.config import Preprocessing
from spectgrade.model.model import Model
from spectgrade.ordinal.decision import decision_costs, least_cost_grade

MIXES = {"25%": [10, 6, 8, 16], "50%": [20, 4, 6, 10], "75%": [30, 2, 3, 5]}


def probabilities(model: Model, scans: list, gain: float | None) -> np.ndarray:
    profile = model.manifest.general_profile.model_copy(update={"gain": gain})
    log_q = np.array([model.log_probabilities(scan.crop, gain) for scan in scans])
    return model.manifest.calibration_for(profile).probabilities(log_q)


def amae(model: Model, test, gain: float | None) -> float:
    costs = decision_costs("amae", np.array(model.manifest.calibration.class_priors), ())
    grades = least_cost_grade(probabilities(model, test.scans, gain), costs)
    return ordinal_metrics(test.ranks, grades, n_grades=4)["amae"]


def trial(name: str, models: list, folder) -> None:
    test, table = workbench.loaded(folder, Preprocessing()), {}
    for seed, model in enumerate(Model.load(one) for one in models):
        table.setdefault("not adapted", []).append(amae(model, test, None))
        for share, counts in MIXES.items():
            by_grade = [np.flatnonzero(test.ranks == grade) for grade in range(4)]
            rows = np.hstack([own[seed * n :][:n] for own, n in zip(by_grade, counts, strict=True)])
            gain, _ = mixture_gain(model, [test.scans[row] for row in rows])
            table.setdefault(f"{share} normal", []).append(amae(model, test, gain))
    print(
        f"{name}, AMAE (simulated):",
        {key: round(float(np.mean(row)), 3) for key, row in table.items()},
    )


def main() -> None:
    trained = list(map(workbench.model, workbench.SEEDS))
    for camera in (workbench.SCATTERING_SITE, workbench.UNSEEN_SITE):
        trial(f"trained, at site {camera.site}", trained, workbench.unseen_cohort(camera))
    trial("trained, on its own cameras", trained, workbench.test_cohort())
    trial("builtin, on the foreign simulator", ["builtin"] * 3, workbench.foreign_test_cohort())


if __name__ == "__main__":
    main()
