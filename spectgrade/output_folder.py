"""A command's output folder: locked while in use, resumed when unfinished, replaced when asked."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from spectgrade.compat.folders import open_record
from spectgrade.errors import SpectgradeError, first_few
from spectgrade.storage.files import StrPath, cannot_write, fingerprint, write_json
from spectgrade.storage.run_record import RunRecord, record_path
from spectgrade.version import __version__

log = logging.getLogger(__name__)

_LOCK_NAME = ".spectgrade.lock"
_QUEUE_NAME = ".spectgrade.queue.lock"
# Like any folder, these are replaced only if the same command wrote them.
_PRECIOUS = ("labels.csv",)


class FolderBusyError(SpectgradeError):
    """Another run holds the folder, so the same call may work later."""


class OutputFolder:
    """A context that locks the folder, and fails at once if it cannot be used whatever the call is.

    A call writes only in the entries named in `owned`; the rest of the folder is the user's.
    If another run holds the folder, it fails, unless it is to `wait` for its turn.
    """

    def __init__(
        self,
        path: StrPath,
        command: str,
        owned: Sequence[str],
        *,
        overwrite: bool = False,
        append: bool = False,
        wait: bool = False,
        inputs: Iterable[StrPath | None] = (),
    ) -> None:
        if overwrite and append:
            raise SpectgradeError("Give --overwrite or --append, not both.")
        self.path, self.appending = Path(path), append
        self._command, self._owned, self._overwrite = command, list(owned), overwrite
        self._inputs = [Path(source) for source in inputs if source]
        self._wait, self._held = wait, ExitStack()

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise SpectgradeError(f"--out must be a folder, but {self.path} is a file.")
        self._created = [part for part in (self.path, *self.path.parents) if not part.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # Whoever waits holds the queue's lock, so that the holder cannot come straight back.
            with self._locked(_QUEUE_NAME):
                self._held.enter_context(self._locked(_LOCK_NAME))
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
        self._held.close()
        _remove_if_empty(self._created)

    def begin(self, call: Any, files: Iterable[str], spared: Sequence[str] = ()) -> None:
        """Announce every file that may be written. An unfinished run of the same `call` is kept.

        The files in `spared` are the command's own too, but --overwrite leaves them to it.
        """
        files, written = list(files), self.written()
        self.refuse_to_replace(files)
        self.refuse_other_call(call)
        if self._overwrite:
            self.remove({*written, *files}.difference(spared))
        else:
            files = [*written, *files]
        # A resumed run keeps its release's mark, so that it can be resumed once more.
        version = self._last.version if self._resumes(call) else __version__
        files = list(dict.fromkeys([*files, *spared]))
        self._save(version=version, call=fingerprint([version, call]), files=files, finished=False)

    def finish(self, listed_elsewhere: Collection[str] = ()) -> None:
        files = [name for name in self.written() if name not in listed_elsewhere]
        self._save(call=self._last.call, files=files, finished=True)

    def refuse_other_call(self, call: Any) -> None:
        if not (self._overwrite or self.appending or self._resumes(call)) and self.written():
            raise self._occupied("unfinished results of other inputs or settings")

    def clear(self) -> None:
        self.remove(self.written())
        self._save(files=[], finished=False)

    def refuse_to_replace(self, files: Iterable[str]) -> None:
        """Protect the user's files. --overwrite may replace only those that `_occupied` names."""
        for name in set(files).difference(self._last.files):
            if os.path.lexists(self.path / name):
                if name not in self._owned:
                    raise self._not_ours(self.path / name)
                if not self._overwrite:
                    raise self._occupied("results")

    def written(self) -> list[str]:
        names = self._last.files
        return [name for name in names if _stays_inside(name) and (self.path / name).is_file()]

    def remove(self, files: Iterable[str]) -> None:
        folders: set[Path] = set()
        for name in filter(_stays_inside, files):
            try:
                (self.path / name).unlink(missing_ok=True)
            except OSError as error:
                raise cannot_write(self.path / name, error) from error
            folders.update(Path(name).parents[:-1])
        _remove_if_empty(self.path / folder for folder in sorted(folders, reverse=True))

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        # The system drops this kind of lock when its process dies, so none is ever stale.
        lock = FileLock(self.path / name)
        try:
            lock.acquire(timeout=1 if self._wait else 0)
        except Timeout:
            if not self._wait:
                raise
            log.warning("Another spectgrade run is writing to %s. Waiting for it.", self.path)
            lock.acquire()
        try:
            yield
        finally:
            with suppress(OSError):
                (self.path / name).unlink()
            lock.release()

    def _resumes(self, call: Any) -> bool:
        return not self._overwrite and self._last.call == fingerprint([self._last.version, call])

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

    def _existing(self) -> list[Path]:
        """List the entries that exist and that this call, or the last one, writes in."""
        names = {*self._owned, *self._last.owned}
        return sorted(entry for entry in self.path.glob("*") if entry.name in names)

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
            f"{self.path} already holds {what} ({names or 'in hidden files'}). "
            "Choose another --out, or add --overwrite to replace them."
        )


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
