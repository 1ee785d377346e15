"""What every long call takes: a way to report progress, and a seed."""

from collections.abc import Callable

from spectgrade.errors import SpectgradeError

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress. This is the default."""


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise SpectgradeError(f"--seed must be from 0 to {2**32 - 1}; found {seed}.")
