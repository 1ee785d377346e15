"""Atomic writes, and fingerprints of what was written."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from spectgrade.errors import SpectgradeError

StrPath = str | os.PathLike[str]


def write_bytes(path: Path, content: bytes) -> None:
    """Leave `path` either as it was or complete, whatever interrupts the write."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> SpectgradeError:
    return SpectgradeError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
        "--out, then repeat the call; finished work is kept."
    )


def distinct_stems(names: Sequence[str], given: Mapping[str, str] | None = None) -> dict[str, str]:
    """Give each scan name a file name that is safe anywhere and unique in any letter case."""
    stems = dict(given or {})
    taken = {stem.lower() for stem in stems.values()}
    for name in [name for name in names if name not in stems]:
        plain = re.sub(r"(?i)\.(nii|hdr|img|dcm)(\.gz)?$", "", name)
        base = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", plain)[-120:].strip("_-") or "scan"
        for number in count(2):
            if stem.lower() not in taken:
                break
            stem = f"{base}-{number}"
        stems[name] = stem
        taken.add(stem.lower())
    return stems


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(with_nulls(content), indent=2, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def with_nulls(content: Any) -> Any:
    """Convert to plain Python values, with None for every undefined number."""
    if hasattr(content, "tolist"):
        content = content.tolist()
    if isinstance(content, dict):
        return {key: with_nulls(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [with_nulls(value) for value in content]
    if isinstance(content, float) and not math.isfinite(content):
        return None
    return content


def fingerprint(content: Any) -> str:
    """Hash bytes, or anything that JSON can hold, to a short name."""
    if not isinstance(content, bytes):
        content = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def read_json_lines(path: Path) -> list[Any]:
    """Read a JSON value from each line, less one that an interruption cut off. No file has none."""
    values = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            values.append(json.loads(line))
    return values


def append_json_line(path: Path, content: Any) -> None:
    try:
        with path.open("a", encoding="utf-8") as stream:
            # The break comes first, so a cut-off line cannot spoil the next.
            stream.write(f"\n{json.dumps(content)}")
    except OSError as error:
        raise cannot_write(path, error) from error
