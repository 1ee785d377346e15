"""Cross-validation folds: stratified by grade, with each patient in one fold only."""

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from spectgrade.errors import SpectgradeError


def assign_folds(ranks: np.ndarray, patients: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return the fold in which each scan is held out."""
    # Shuffled here, since the splitter's own shuffle spoils the balance in some versions.
    shuffled = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
    fold_of = np.empty(len(ranks), int)
    for fold, (kept, held) in enumerate(StratifiedGroupKFold(folds).split(ranks, ranks, shuffled)):
        if not len(held) or set(ranks[kept]) != set(ranks):
            raise SpectgradeError(
                f"The patients cannot be split into {folds} folds that each train on every "
                "grade. Add patients, or lower training.folds."
            )
        fold_of[held] = fold
    return fold_of
