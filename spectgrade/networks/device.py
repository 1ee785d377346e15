"""Choosing where networks run."""

import re
from contextlib import AbstractContextManager

import torch

from spectgrade.errors import SpectgradeError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise SpectgradeError(f"--device must be auto, cpu, cuda or cuda:N; found '{name}'.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SpectgradeError(
            f"--device is {name}, but torch finds {torch.cuda.device_count()} CUDA devices. "
            "Use --device cpu, or install a CUDA build of torch."
        )
    return device


def repeatable_kernels() -> AbstractContextManager[None]:
    """Keep cuDNN to convolutions that give the same result every time."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
