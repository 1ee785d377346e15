"""Ordinal grading of dopamine-transporter SPECT scans. Research software, not a medical device.

The names in `__all__` are the public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spectgrade.errors import SpectgradeError
from spectgrade.version import __version__

if TYPE_CHECKING:
    from spectgrade.model.results import ScanResult
    from spectgrade.networks.cumulative_link import CumulativeLink
    from spectgrade.ordinal.metrics import ordinal_metrics
    from spectgrade.ordinal.resampler import OrdinalGraphResampler
    from spectgrade.workflows.check import check
    from spectgrade.workflows.demo import demo
    from spectgrade.workflows.evaluate import evaluate
    from spectgrade.workflows.grade import grade
    from spectgrade.workflows.resample import resample
    from spectgrade.workflows.simulate import simulate
    from spectgrade.workflows.train import train

__all__ = [
    "CumulativeLink",
    "OrdinalGraphResampler",
    "ScanResult",
    "SpectgradeError",
    "__version__",
    "check",
    "demo",
    "evaluate",
    "grade",
    "ordinal_metrics",
    "resample",
    "simulate",
    "train",
]

# Imported on first use, since torch and MONAI take seconds.
_HOMES = {
    "CumulativeLink": "networks.cumulative_link",
    "OrdinalGraphResampler": "ordinal.resampler",
    "ScanResult": "model.results",
    "check": "workflows.check",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "grade": "workflows.grade",
    "ordinal_metrics": "ordinal.metrics",
    "resample": "workflows.resample",
    "simulate": "workflows.simulate",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spectgrade' has no attribute '{name}'")
    return getattr(import_module(f"spectgrade.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
