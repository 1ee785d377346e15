"""A command's output folder: locked while in use, resumed when unfinished, replaced when asked."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from spectgrade.compat.folders import open_record
from spectgrade.errors import SpectgradeError, first_few
from spectgrade.storage.files import StrPath, cannot_write, fingerprint, write_json
from spectgrade.storage.run_record import RunRecord, record_path
from spectgrade.version import __version__

_LOCK_NAME = ".spectgrade.lock"
# Like any folder, these are replaced only if the same command wrote them.
_PRECIOUS = ("labels.csv",)


class FolderBusyError(SpectgradeError):
    """Another run holds the folder, so the same call may work later."""


class OutputFolder:
    """A context that locks the folder, and fails at once if it cannot be used whatever the call is.

    A call writes only in the entries named in `owned`; the rest of the folder is the user's.
    """

    def __init__(
        self,
        path: StrPath,
        command: str,
        owned: Sequence[str],
        *,
        overwrite: bool = False,
        append: bool = False,
        inputs: Iterable[StrPath | None] = (),
    ) -> None:
        if overwrite and append:
            raise SpectgradeError("Give --overwrite or --append, not both.")
        self.path, self.appending = Path(path), append
        self._command, self._owned, self._overwrite = command, list(owned), overwrite
        self._inputs = [Path(source) for source in inputs if source]
        # The system drops this kind of lock when its process dies, so none is ever stale.
        self._lock = FileLock(self.path / _LOCK_NAME, timeout=0)

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise SpectgradeError(f"--out must be a folder, but {self.path} is a file.")
        self._created = [part for part in (self.path, *self.path.parents) if not part.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise FolderBusyError(
                f"Another spectgrade run is writing to {self.path}. Wait until it has finished, "
                "or choose another --out."
            ) from None
        except OSError as error:
            raise cannot_write(self.path, error) from error
        try:
            self._last = open_record(self.path, self._command)
            self._check()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            (self.path / _LOCK_NAME).unlink()
        self._lock.release()
        _remove_if_empty(self._created)

    def begin(self, call: Any, files: Iterable[str]) -> None:
        """Announce every file that may be written. An unfinished run of the same `call` is kept."""
        files, written = list(files), self._written()
        self._refuse_to_replace(set(files).difference(written))
        resumable = self._last.call == fingerprint([self._last.version, call])
        if self._overwrite:
            self._remove({*written, *files})
        elif self.appending:
            files = list(dict.fromkeys([*written, *files]))
        elif written and not resumable:
            raise self._occupied("unfinished results of other inputs or settings")
        # A resumed run keeps its release's mark, so that it can be resumed once more.
        version = self._last.version if resumable and not self._overwrite else __version__
        self._save(version=version, call=fingerprint([version, call]), files=files, finished=False)

    def finish(self) -> None:
        self._save(call=self._last.call, files=self._written(), finished=True)

    def clear(self) -> None:
        self._remove(self._written())
        self._save(files=[], finished=False)

    def _check(self) -> None:
        existing = self._existing()
        replaced = {entry.resolve() for entry in existing}
        for source in self._inputs:
            if replaced.intersection([source.resolve(), *source.resolve().parents]):
                raise SpectgradeError(
                    f"Writing to {self.path} would replace the input {source}. "
                    "Choose another --out."
                )
        for entry in existing:
            if entry.name not in self._last.owned and (entry.is_dir() or entry.name in _PRECIOUS):
                raise self._not_ours(entry)
        if existing and self._last.finished and not (self._overwrite or self.appending):
            raise self._occupied("results")

    def _refuse_to_replace(self, unrecorded: Iterable[str]) -> None:
        """Protect the user's files. --overwrite may replace only those that `_occupied` names."""
        for name in unrecorded:
            if os.path.lexists(self.path / name):
                if name not in self._owned:
                    raise self._not_ours(self.path / name)
                if not self._overwrite:
                    raise self._occupied("results")

    def _existing(self) -> list[Path]:
        """List the entries that exist and that this call, or the last one, writes in."""
        names = {*self._owned, *self._last.owned}
        return sorted(entry for entry in self.path.glob("*") if entry.name in names)

    def _written(self) -> list[str]:
        names = self._last.files
        return [name for name in names if _stays_inside(name) and (self.path / name).is_file()]

    def _remove(self, files: Iterable[str]) -> None:
        folders: set[Path] = set()
        for name in files:
            try:
                (self.path / name).unlink(missing_ok=True)
            except OSError as error:
                raise cannot_write(self.path / name, error) from error
            folders.update(Path(name).parents[:-1])
        _remove_if_empty(self.path / folder for folder in sorted(folders, reverse=True))

    def _save(self, **state: Any) -> None:
        # A folder that outlives --overwrite, for the user's files in it, can be written to again.
        kept = [name for name in self._last.owned if (self.path / name).is_dir()]
        self._last = RunRecord(owned=list(dict.fromkeys([*self._owned, *kept])), **state)
        write_json(record_path(self.path, self._command), self._last.model_dump())

    def _not_ours(self, entry: Path) -> SpectgradeError:
        return SpectgradeError(
            f"{entry} was not written by 'spectgrade {self._command}', so it is never replaced. "
            "Move it, or choose another --out."
        )

    def _occupied(self, what: str) -> SpectgradeError:
        names = first_few([one.name for one in self._existing() if one.name[0] != "."], 3)
        return SpectgradeError(
            f"{self.path} already holds {what} ({names}). "
            "Choose another --out, or add --overwrite to replace them."
        )


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
