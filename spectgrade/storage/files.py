"""Atomic writes, and fingerprints of what was written."""

import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from spectgrade.errors import SpectgradeError

StrPath = str | os.PathLike[str]


def write_bytes(path: Path, content: bytes) -> None:
    """Leave `path` either as it was or complete, whatever interrupts the write."""
    with replacing(path) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def write_durably(path: Path, content: bytes) -> None:
    """Write a file so that it, its name and its folder's name outlast a power cut."""
    write_bytes(path, content)
    if os.name == "posix":
        for folder in path.parents[:2]:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def replacing(path: Path, writer: str = "") -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole.

    Where several may write the same path at once, each gives a `writer` name of its own.
    """
    partial = path.with_name(f".{path.name}{writer}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb", buffering=2**20) as stream:
                yield stream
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


def distinct_stems(
    names: Sequence[str], is_taken: Callable[[str], bool] = lambda _: False
) -> dict[str, str]:
    """Give each scan name a file name that is safe anywhere and unique in any letter case."""
    stems, taken = {}, set()
    for name in dict.fromkeys(names):
        plain = re.sub(r"(?i)\.(nii|hdr|img|dcm)(\.gz)?$", "", name)
        base = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", plain)[-120:].strip("_-") or "scan"
        for number in count(2):
            if stem.lower() not in taken and not is_taken(stem):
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
