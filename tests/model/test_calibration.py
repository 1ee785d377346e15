import numpy as np
from scipy import special

from spectgrade.model.calibration import Calibration


def test_recovers_true_probabilities_from_overconfident_rebalanced_output():
    rng = np.random.default_rng(0)
    shares, centres = np.array([0.7, 0.1, 0.2]), np.array([0, 1.5, 3])
    ranks = rng.choice(3, 5000, p=shares)
    log_likelihood = -((rng.normal(centres[ranks])[:, None] - centres) ** 2) / 2
    true = special.softmax(log_likelihood + np.log(shares), axis=1)
    log_q = special.log_softmax(1.7 * log_likelihood, axis=1)
    calibration = Calibration.fit(log_q, ranks, rebalanced=True, coverage=0.9)
    assert abs(calibration.probabilities(log_q) - true).max() < 0.04
