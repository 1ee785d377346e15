"""Running many small jobs, and reporting how far they are."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from spectgrade.errors import SpectgradeError

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 8
# Enough that one slow job leaves no worker idle, and little enough that memory stays flat.
_AHEAD = 48
# Starting a process costs about as much as reading this many scans.
_JOBS_WORTH_A_PROCESS = 100


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`: shows nothing."""


def map_in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> Iterator[Result]:
    """Results in the order of `items`."""
    # The jobs are the parallelism; BLAS threads inside them would only fight for the cores.
    with threadpool_limits(1, "blas"):
        yield from _in_order(ThreadPoolExecutor(_cores()), job, items, stage, progress)


def map_in_processes(
    job: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress
) -> Iterator[Result]:
    """The same for jobs that hold Python's lock and have small results. Few jobs get threads."""
    workers = min(_cores(), len(items) // _JOBS_WORTH_A_PROCESS)
    if workers < 2 or multiprocessing.current_process().daemon:  # A daemon may not have children.
        yield from map_in_threads(job, items, stage, progress)
        return
    # Unlike the standard library's pool, loky's does not run the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    pool = ProcessPoolExecutor(workers, initializer=_serve, initargs=(os.getpid(),), env=one_thread)
    try:
        with threadpool_limits(1, "blas"):
            yield from _in_order(pool, job, items, stage, progress)
    except BrokenExecutor as error:
        raise SpectgradeError(
            "A worker process died, most likely for lack of memory. Free some and repeat the "
            "call; finished work is kept."
        ) from error


def _in_order(
    pool: Executor,
    job: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str,
    progress: Progress,
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        pending.extend(pool.submit(job, item) for item in items[:_AHEAD])
        for position in range(len(items)):
            result = pending.popleft().result()
            if position + _AHEAD < len(items):
                pending.append(pool.submit(job, items[position + _AHEAD]))
            progress(stage, position + 1, len(items))
            yield result
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown()


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _MAX_WORKERS)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise SpectgradeError(f"--seed must be from 0 to {2**32 - 1}; found {seed}.")
