"""The estimators that a comparison can name, and the parameters searched unless it says others."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spectgrade.classical.base import OrdinalClassifier
from spectgrade.classical.cumulative import NNPOM, POM, HypersphereNetwork
from spectgrade.classical.projections import KDLOR, OPBE, SVORIM
from spectgrade.classical.support_vectors import (
    CSSVC,
    PCDOC,
    SVC1V1,
    SVC1VA,
    OrdinalDecomposition,
    OrdinalSVR,
)

Grid = dict[str, list[Any]]

_GAMMAS = [0.01, 0.1, 1.0]
_KERNEL: Grid = {"C": [0.1, 1.0, 10.0, 100.0], "gamma": _GAMMAS}
_REGRESSION: Grid = _KERNEL | {"epsilon": [0.01, 0.1]}
_NETWORK: Grid = {"hidden": [5, 20], "penalty": [0.01, 1.0]}
_CODES = ("ordered-partitions", "one-vs-next", "one-vs-followers", "one-vs-previous")

ESTIMATORS: dict[str, tuple[Callable[..., OrdinalClassifier], Grid]] = {
    "svc1v1": (SVC1V1, _KERNEL),
    "svc1va": (SVC1VA, _KERNEL),
    "svr": (OrdinalSVR, _REGRESSION),
    "cssvc": (CSSVC, _KERNEL),
    "pcdoc": (PCDOC, _REGRESSION),
    **{code: (partial(OrdinalDecomposition, code=code), _KERNEL) for code in _CODES},
    "opbe": (OPBE, _KERNEL),
    "pom": (POM, {"penalty": [0.0, 0.1, 1.0, 10.0]}),
    "nnpom": (NNPOM, _NETWORK),
    "hyperspheres": (HypersphereNetwork, _NETWORK),
    "svorim": (SVORIM, _KERNEL),
    "kdlor": (KDLOR, {"gamma": _GAMMAS, "u": [1e-4, 1e-2, 1.0]}),
}
