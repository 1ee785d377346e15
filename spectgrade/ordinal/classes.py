"""The order of the classes in a user's labels."""

import warnings
from typing import Any

import numpy as np


def stated_order(y: Any) -> list[Any] | None:
    """Return the categories, if `y` is an ordered Categorical of pandas, or a column of one."""
    dtype = y.dtypes.iloc[0] if hasattr(y, "iloc") and y.ndim == 2 else getattr(y, "dtype", None)
    return (
        list(dtype.categories) if dtype is not None and getattr(dtype, "ordered", False) else None
    )


def is_text(labels: np.ndarray) -> bool:
    return any(isinstance(label, str | bytes) for label in labels.tolist())


def rank_labels(labels: np.ndarray, order: list[Any] | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes that occur, in the `order` given or else sorted, and each label's rank."""
    classes, ranks = np.unique(labels, return_inverse=True)
    if order is not None:
        ordering = np.argsort([order.index(label) for label in classes.tolist()])
        return classes[ordering], ordering.argsort()[ranks]
    if is_text(classes):
        warnings.warn(
            f"The text labels are taken in sorted order: {' < '.join(map(str, classes))}. To state "
            "their order, give y as pandas.Categorical(y, categories=[...], ordered=True).",
            stacklevel=3,
        )
    return classes, ranks
