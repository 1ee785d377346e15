"""Loading a data set's scans: from the cache where it has them, and else on all cores."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from spectgrade.config import Preprocessing
from spectgrade.measurement.cache import ScanCache
from spectgrade.measurement.pipeline import SECONDS_TO_LOAD, load
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.readers.scan_files import ScanFile
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.tasks import Progress

_STAGE = "Reading scans"


def load_all(
    requests: Sequence[Request], method: Preprocessing, runner: Runner, progress: Progress
) -> list[Scan | Refusal]:
    """Without their whole volumes."""
    progress(_STAGE, 0, len(requests))
    requests = list(map(_with_absolute_paths, requests))
    cache, loaded = ScanCache.from_environment(), dict[int, Scan | Refusal]()
    keys = [cache.key(request, method) if cache else "" for request in requests]
    for row, (key, request) in enumerate(zip(keys, requests, strict=True)):
        if cache and (known := cache.get(key, request, method)):
            loaded[row] = known
            progress(_STAGE, len(loaded), len(requests))
    rows = [row for row in range(len(requests)) if row not in loaded]
    job, waiting = partial(load, method=method, keep_uptake=False), [requests[row] for row in rows]
    for index, scan in runner.as_finished(job, waiting, Cost(SECONDS_TO_LOAD)):
        row = rows[index]
        loaded[row] = scan
        # A file that changed meanwhile must not be stored under its old content's key.
        if cache and isinstance(scan, Scan) and cache.key(requests[row], method) == keys[row]:
            cache.put(keys[row], scan)
        progress(_STAGE, len(loaded), len(requests))
    return [loaded[row] for row in range(len(requests))]


def _with_absolute_paths(request: Request) -> Request:
    source = request.source
    return replace(request, source=source.absolute()) if isinstance(source, ScanFile) else request
