"""Choosing where networks run, and running them so that the result can be repeated."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from spectgrade.errors import DeviceError, SpectgradeError

_TORCH_IN_USE = threading.RLock()


def device_here(name: str, *, runs_elsewhere: bool) -> torch.device:
    """Choose this process's device. Work that `runs_elsewhere` needs only the CPU here."""
    _check_name(name)
    return choose_device("cpu" if runs_elsewhere else name)


def _check_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise SpectgradeError(f"--device must be auto, cpu, cuda or cuda:N; found '{name}'.")


def choose_device(name: str) -> torch.device:
    _check_name(name)
    if name == "auto":
        return torch.device("cpu" if _why_unusable("cuda") else "cuda")
    if name != "cpu" and (fault := _why_unusable(name)):
        raise DeviceError(
            f"--device is {name}, but {fault}. Use --device cpu, or install a CUDA build of torch "
            "that suits the GPU and its driver."
        )
    return torch.device(name)


@cache
def _why_unusable(name: str) -> str:
    """Try a GPU, which can be counted and still lack a driver or kernels. "" if it works."""
    if not torch.cuda.is_available():
        return "torch finds no CUDA device that it can use"
    if (torch.device(name).index or 0) >= torch.cuda.device_count():
        return f"torch finds {torch.cuda.device_count()} CUDA devices"
    try:
        ones = torch.ones(1, 1, 3, 3, 3, device=name)
        torch.conv3d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return f"it cannot run a convolution ({str(error).strip().splitlines()[0]})"
    return ""


@contextmanager
def repeatably_on(device: torch.device) -> Iterator[None]:
    """Use one thread and fixed kernels, so that sums are always taken in the same order.

    These settings and the random state belong to the process, so its threads take turns.
    """
    with _TORCH_IN_USE, ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        if device.type == "cuda":
            for owner, name, value in _cudnn_settings():
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise DeviceError(
                f"The device {device} ran out of memory. Close other programs that use it, lower "
                "training.batch_size, or use --device cpu."
            ) from error


def _cudnn_settings() -> list[tuple[Any, str, object]]:
    """List cuDNN's settings. `cudnn.flags` raises once a caller has set `fp32_precision`."""
    cudnn = torch.backends.cudnn
    settings: list[tuple[Any, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    if hasattr(cudnn, "conv"):  # From torch 2.9 on.
        return [*settings, (cudnn.conv, "fp32_precision", "ieee")]
    return [*settings, (cudnn, "allow_tf32", False)]
