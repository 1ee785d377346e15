"""Running tasks on local cores or on a Dask cluster. Results come back as they finish."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from joblib import Parallel, delayed

from spectgrade.comparison.task import Task, run_task
from spectgrade.errors import SpectgradeError
from spectgrade.training.samples import Samples

Job = tuple[Task, Samples]
Finished = Iterator[tuple[Task, dict[str, Any]]]

_CONNECT_SECONDS = 15


def run_locally(jobs: Sequence[Job], processes: int | None) -> Finished:
    pool = Parallel(processes or -1, return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(delayed(_labelled)(*job) for job in jobs)
    except BrokenProcessPool as error:
        raise SpectgradeError(
            "A worker process died, most likely for lack of memory. Repeat the call with fewer "
            "--jobs; finished tasks are kept."
        ) from error


def _labelled(task: Task, data: Samples) -> tuple[Task, dict[str, Any]]:
    return task, run_task(task, data)


class _Parcel:
    """Keeps Dask from looking inside its content."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def itself(self) -> "_Parcel":
        return self


def _run_parcels(task: _Parcel, data: _Parcel) -> dict[str, Any]:
    return run_task(task.content, data.content)


def run_on_dask(jobs: Sequence[Job], address: str) -> Finished:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise SpectgradeError(
            "--scheduler needs Dask. Install the extra with: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpectgradeError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler'."
        ) from error
    with client:
        # Submitted, not scattered: the scheduler then keeps a copy, which outlives any worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            distinct = {id(data): data for _, data in jobs}
            shared = {
                key: client.submit(_Parcel.itself, _Parcel(data), pure=False)
                for key, data in distinct.items()
            }
        tasks = {
            client.submit(_run_parcels, _Parcel(task), shared[id(data)], pure=False): task
            for task, data in jobs
        }
        for future in as_completed(tasks, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # The task killed its workers, or the scheduler is gone.
                outcome = {"error": f"{type(error).__name__}: {error}"}
            yield tasks[future], outcome
