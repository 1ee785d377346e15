"""Measured scans, kept on disk so that a second run on a data set need not align them again.

An entry holds a crop, ratios, age and sex, but no name, ID, date or path. It is a zip of arrays,
with a checksum after it. Whatever is wrong with an entry only makes it a miss.
"""

import io
import json
import logging
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path

from spectgrade.config import Preprocessing
from spectgrade.decimals import parse_number
from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.measurement.pipeline import SECONDS_TO_LOAD, load
from spectgrade.measurement.scan import Refusal, Request, Scan
from spectgrade.readers.discovery import ScanFile
from spectgrade.readers.raw_scan import Header
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from spectgrade.storage.files import fingerprint, replacing
from spectgrade.tasks import Progress
from spectgrade.version import __version__

log = logging.getLogger(__name__)

_STAGE = "Reading scans"

_DEFAULT_MB = 2000
_SUFFIX = ".scan.npz"
_MEASURING = ("readers", "kernels", "mean_head", "geometry", "alignment", "compat", "measurement")
_PLAIN_FIELDS = ("grid", "moved", "quality", "sbr", "other_sbr")
_HEADER_FIELDS = ("origin", "sides_known", "age", "sex")
# The folder is trimmed each time that this share of its bound has been written.
_SLACK = 0.1
_SEAL_BYTES = 16


def load_all(
    requests: Sequence[Request], method: Preprocessing, runner: Runner, progress: Progress
) -> list[Scan | Refusal]:
    """Load scans from the cache, or else on all cores. None keeps its whole volume."""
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


class ScanCache:
    def __init__(self, folder: Path, most_bytes: float) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._room = 0.0
        self._writable = True

    @classmethod
    def from_environment(cls) -> "ScanCache | None":
        place = os.environ.get("SPECTGRADE_CACHE", "").strip()
        bound = os.environ.get("SPECTGRADE_CACHE_MB", "").strip()
        megabytes = parse_number(bound) if bound else _DEFAULT_MB
        if not 0 <= megabytes < math.inf:
            raise SpectgradeError(f"SPECTGRADE_CACHE_MB must be 0 or more; found '{bound}'.")
        if place.lower() in ("off", "0", "no", "none", "false") or not megabytes:
            return None
        folder = Path(place).expanduser() if place else user_cache_path("spectgrade", False)
        return cls(folder, megabytes * 1e6)

    def key(self, request: Request, method: Preprocessing) -> str:
        """Name a scan's entry by its content and all that shaped it, or "" if it can have none."""
        file = request.source
        if not isinstance(file, ScanFile) or file.problem or not (digest := file.digest()):
            return ""
        content = [digest, file.kind, file.series, sorted(path.suffix for path in file.files)]
        told = [request.convention, astuple(request.alignment), method.model_dump(mode="json")]
        # Two, since one fingerprint is short for a name that must never be another scan's.
        return fingerprint(content) + fingerprint([content, told, _code_version()])

    def get(self, key: str, request: Request, method: Preprocessing) -> Scan | None:
        path = self._folder / f"{key}{_SUFFIX}"
        if not (key and isinstance(request.source, ScanFile)):
            return None
        try:
            content = path.read_bytes()
        except OSError:
            return None
        if content != _sealed(key, content[:-_SEAL_BYTES]):
            return None
        with np.load(io.BytesIO(content), allow_pickle=False) as entry:
            facts, crop = json.loads(entry["facts"].tobytes()), entry["crop"]
        with suppress(OSError):
            os.utime(path)  # What was used last is kept longest.
        return Scan(
            request=request,
            method=method,
            header=Header(request.source.identity, **facts["header"]),
            pose=np.array(facts["pose"]),
            flags=tuple(Code[name](**figures) for name, figures in facts["flags"]),
            notes=tuple(facts["notes"]),
            shifts={name: np.array(shift) for name, shift in facts["shifts"].items()},
            crop=crop,
            kept_uptake=None,
            **{name: facts[name] for name in _PLAIN_FIELDS},
        )

    def put(self, key: str, scan: Scan) -> None:
        content = _sealed(key, _packed(scan))
        if not (key and self._writable) or len(content) > _SLACK * self._most_bytes:
            return
        try:
            if len(content) > self._room:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._trim()
            with replacing(self._folder / f"{key}{_SUFFIX}", uuid4().hex) as stream:
                stream.write(content)
            self._room -= len(content)
        except (OSError, SpectgradeError):
            self._writable = False
            log.warning(
                "The cache %s cannot be written, so these scans will be aligned again next time. "
                "Set SPECTGRADE_CACHE to another folder, or to off.",
                self._folder,
            )

    def _trim(self) -> None:
        entries = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # Another run may be trimming too.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > (1 - _SLACK) * self._most_bytes:
                path.unlink(missing_ok=True)
        self._room = _SLACK * self._most_bytes


def _sealed(key: str, content: bytes) -> bytes:
    """Append a checksum, since a zip's own leave its headers unguarded."""
    return content + fingerprint(key.encode() + content).encode()


def _packed(scan: Scan) -> bytes:
    names = (*_PLAIN_FIELDS, "pose", "notes", "shifts")
    facts = {name: getattr(scan, name) for name in names}
    facts["flags"] = [(flag.code.name, flag.figures) for flag in scan.flags]
    facts["header"] = {name: getattr(scan.header, name) for name in _HEADER_FIELDS}
    text = json.dumps(facts, default=lambda array: array.tolist())
    stream = io.BytesIO()
    np.savez(stream, crop=scan.crop, facts=np.frombuffer(text.encode(), np.uint8))
    return stream.getvalue()


@cache
def _code_version() -> str:
    """Name the code that measures, since an install from git keeps its version for a while."""
    root = Path(__file__).parents[1]
    inside = (file for name in _MEASURING for file in (root / name).rglob("*"))
    files = sorted(file for file in inside if file.suffix in (".py", ".c", ".npz"))
    return f"{__version__}+{fingerprint(b''.join(map(Path.read_bytes, files)))}"
