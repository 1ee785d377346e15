"""An examination, as a results folder knows it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spectgrade.readers.laterality import Convention
from spectgrade.readers.raw_scan import HeaderKeys, Technique
from spectgrade.results.result import Entry
from spectgrade.results.version import Version


@dataclass(frozen=True)
class Stated:
    """What the user has said about a scan, in a table, a path or an option."""

    age: float | None = None
    site: str = ""
    patient: str = ""
    date: str = ""
    convention: Convention | None = None
    sex: str = ""
    activity_mbq: float | None = None
    delay_hours: float | None = None
    drugs: str = ""

    @property
    def technique(self) -> Technique:
        return Technique("", self.activity_mbq, self.delay_hours, None, self.drugs)


@dataclass(frozen=True)
class Place:
    """Where something lay, and where the results folder did then, since both may move together."""

    path: str = ""
    results: str = ""

    @classmethod
    def of(cls, path: Path, results: Path) -> "Place":
        return cls(str(path.resolve()), str(results.resolve()))

    def candidates(self, results: Path) -> list[Path]:
        paths = [Path(self.path)]
        with suppress(ValueError):  # They were on different drives.
            paths.append(results.resolve() / os.path.relpath(self.path, self.results))
        return paths


@dataclass(frozen=True)
class Recipe:
    """What `view` needs to make an examination's result and files again."""

    folder: Place
    files: list[str]
    as_given: bool
    outputs: dict[str, Any]


@dataclass(frozen=True)
class Seen:
    """Fingerprints of an examination as it was last seen. Each is empty if it is unknown."""

    place: str = ""
    """Of its path, since that may hold a name."""
    stamp: str = ""
    """Of its files' sizes and times."""
    digest: str = ""
    """Of its files' content."""
    pixels: str = ""
    options: str = ""
    """Of all else that shaped its result and files. Empty while those are to be made again."""
    keys: HeaderKeys = field(default_factory=HeaderKeys)
    n_files: int = 0


@dataclass(frozen=True)
class Examination:
    name: str
    """As in the column `scan`. It never changes."""
    stem: str
    """What the names of its reports and other files start with."""
    entry: Entry
    """Its current result."""
    version: Version
    seen: Seen = field(default_factory=Seen)
    stated: Stated = field(default_factory=Stated)
    nudge: tuple[float, ...] = ()
    moved_by: str = ""
    """The reader who set or removed the nudge by hand."""
    recipe: Recipe | None = None
    """None for a result of an earlier release, until its scan is seen again."""
    id: int = 0
    """0 until it is stored."""
