"""Running many small jobs, and reporting how far they are."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from spectgrade.errors import SpectgradeError, silence_libraries

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 8
# joblib runs ahead of a slow consumer without bound, so it gets the jobs a round at a time.
_ROUND_IN_THREADS = 64
_ROUND_IN_PROCESSES = 512
# Starting a process costs about as much as reading this many scans.
_JOBS_WORTH_A_PROCESS = 100
_IDLE_WORKER_SECONDS = 10


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`: shows nothing."""


def map_in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> Iterator[Result]:
    """Results in the order of `items`."""
    pool = Parallel(_cores(), backend="threading", return_as="generator")
    return _in_rounds(pool, _ROUND_IN_THREADS, job, items, stage, progress)


def map_in_processes(
    job: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> Iterator[Result]:
    """The same for jobs that hold Python's lock and have small results. Few jobs get threads."""
    workers = min(_cores(), len(items) // _JOBS_WORTH_A_PROCESS)
    if workers < 2:
        return map_in_threads(job, items, stage, progress)
    with parallel_config(
        "loky",
        inner_max_num_threads=1,
        initializer=_prepare_worker,
        initargs=(os.getpid(),),
        idle_worker_timeout=_IDLE_WORKER_SECONDS,
    ):
        pool = Parallel(workers, return_as="generator", max_nbytes=None)
    return _in_rounds(pool, _ROUND_IN_PROCESSES, job, items, stage, progress)


def _in_rounds(
    pool: Parallel,
    size: int,
    job: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str,
    progress: Progress,
) -> Iterator[Result]:
    progress(stage, 0, len(items))
    try:
        # The jobs are the parallelism; BLAS threads inside them would only fight for the cores.
        with threadpool_limits(1, "blas"):
            for start in range(0, len(items), size):
                results = pool(delayed(job)(item) for item in items[start : start + size])
                for done, result in enumerate(results, start + 1):
                    progress(stage, done, len(items))
                    yield result
    except BrokenExecutor as error:
        raise SpectgradeError(
            "A worker process died, most likely for lack of memory. Free some and repeat the "
            "call; finished work is kept."
        ) from error


def _prepare_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    silence_libraries()
    if os.name == "posix":
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    """joblib's workers outlive a killed parent, and keep their memory and the terminal's pipes."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _cores() -> int:
    return min(cpu_count(), _MAX_WORKERS)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise SpectgradeError(f"--seed must be from 0 to {2**32 - 1}; found {seed}.")
