"""What the default model is measured against, other than networks."""

import numpy as np
from scoring import median_grade
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from spectgrade import ordinal_metrics
from spectgrade.cohort.cohort import Cohort
from spectgrade.comparison.dataset import ratio_features
from spectgrade.simulation.disease import Patient, draw_patients


def regression(training: Cohort) -> GridSearchCV:
    """Tuned by cross-validation inside the training cohort, on SBRs or on their logarithms.

    It sees the grades balanced, as the default model does.
    """

    def negative_amae(model: Pipeline, ratios: np.ndarray, true: np.ndarray) -> float:
        given = median_grade(model.predict_proba(ratios))
        return -ordinal_metrics(true, given, n_grades=4)["amae"]

    fit = LogisticRegression(class_weight="balanced", max_iter=5000)
    steps = [("warp", FunctionTransformer()), ("scale", StandardScaler()), ("fit", fit)]
    grid = {"fit__C": np.logspace(-2, 3, 6), "warp__func": [np.expm1, None]}
    search = GridSearchCV(Pipeline(steps), grid, scoring=negative_amae)
    return search.fit(ratio_features(training), training.ranks)


def grades_from_ratios(training: Cohort, test: Cohort) -> list[int]:
    return median_grade(regression(training).predict_proba(ratio_features(test))).tolist()


def grades_from_true_binding(test_mix: list[int], test_seed: int) -> list[int]:
    """A bound: 16,000 patients to learn from, and each one's binding with no camera in between."""

    def binding(patients: list[Patient]) -> np.ndarray:
        sides = (sorted(one.binding.values(), key=_putamen) for one in patients)
        return np.log([[*worse.values(), *better.values()] for worse, better in sides])

    training = draw_patients([4000] * 4, np.random.default_rng(17))
    network = MLPClassifier((32,), learning_rate_init=0.005, random_state=0)
    model = Pipeline([("scale", StandardScaler()), ("fit", network)])
    model.fit(binding(training), [patient.label for patient in training])
    test = draw_patients(test_mix, np.random.default_rng(test_seed))
    return median_grade(model.predict_proba(binding(test))).tolist()


def _putamen(side: dict[str, float]) -> float:
    return side["anterior_putamen"] * side["posterior_putamen"]
