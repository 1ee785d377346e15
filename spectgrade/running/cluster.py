"""Running on a Dask cluster, which may lose workers on the way."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from spectgrade.errors import SpectgradeError
from spectgrade.running.payload import Payload
from spectgrade.version import __version__

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15


class _Opaque:
    """Keeps Dask from looking inside its content."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def itself(self) -> "_Opaque":
        return self


@dataclass(frozen=True)
class _Order:
    job: Payload
    version: str
    reads: Path | None


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise SpectgradeError(
            "--scheduler needs Dask. Install the extra with: pip install '.[dask]'"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpectgradeError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler'."
        ) from error


def run(
    job: Callable[[Any], Any], items: Sequence[Any], address: str, reads: Path | None
) -> Iterator[tuple[int, Any]]:
    with connect(address) as client:
        from distributed import KilledWorker, as_completed

        if not client.nthreads():
            log.warning("The scheduler at %s has no workers yet. Waiting for some.", address)
        # Submitted, not scattered: the scheduler then keeps a copy, which outlives any worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            order = _Opaque(_Order(Payload(job), __version__, reads))
            shared = client.submit(_Opaque.itself, order, pure=False)
        index_of = {
            client.submit(_carry_out, shared, _Opaque(item), pure=False): index
            for index, item in enumerate(items)
        }
        for future in as_completed(list(index_of), loop=client.loop):
            try:
                result = future.result()
            except (KilledWorker, CancelledError, ImportError, OSError, RuntimeError) as error:
                raise SpectgradeError(
                    f"The cluster at {address} failed ({type(error).__name__}: {error}). Check "
                    "that the scheduler and its workers have spectgrade and enough memory, and "
                    "repeat the call; finished work is kept."
                ) from error
            future.release()
            yield index_of.pop(future), result


def _carry_out(wrapped: _Opaque, item: _Opaque) -> Any:
    order: _Order = wrapped.content
    if order.version != __version__:
        raise SpectgradeError(
            f"A worker has spectgrade {__version__}, and this call {order.version}. "
            "Install the same version on all."
        )
    if order.reads and not order.reads.exists():
        raise SpectgradeError(
            f"A worker cannot see {order.reads}. Put the scans on a file system that the workers "
            "share under the same path, or leave --scheduler out."
        )
    with threadpool_limits(1, "blas"):
        return order.job(item.content)
