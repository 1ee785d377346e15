"""Running many small jobs, and reporting how far they are."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from spectgrade.errors import SpectgradeError

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`: shows nothing."""


def map_in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> Iterator[Result]:
    """Results in the order of `items`. Works only a little ahead, so memory stays flat."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    ahead = 2 * threads
    # The jobs are the parallelism; BLAS threads inside them would only fight for the cores.
    one_blas_thread = threadpool_limits(1, "blas")
    try:
        pending: deque[Future[Result]] = deque(pool.submit(job, item) for item in items[:ahead])
        for position in range(len(items)):
            result = pending.popleft().result()
            if position + ahead < len(items):
                pending.append(pool.submit(job, items[position + ahead]))
            progress(stage, position + 1, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
        one_blas_thread.restore_original_limits()


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise SpectgradeError(f"--seed must be from 0 to {2**32 - 1}; found {seed}.")
