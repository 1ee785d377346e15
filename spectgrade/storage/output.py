"""A command's output folder: resumed when unfinished, replaced only when asked."""

import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spectgrade.errors import SpectgradeError, first_few
from spectgrade.storage.files import cannot_write, fingerprint, write_json
from spectgrade.version import __version__

# Like any folder, these are replaced only if the same command wrote them.
_PRECIOUS = ("labels.csv",)


def written_by(folder: Path, command: str, entry: str) -> bool:
    return entry in OutputFolder(folder, command, ())._record().get("owned", ())


@dataclass(frozen=True)
class OutputFolder:
    """A call writes only the entries named in `owned`; the rest of the folder is the user's."""

    path: Path
    command: str
    owned: Sequence[str]
    overwrite: bool = False

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Fail early, before any work, if the folder cannot be used whatever the call is."""
        if self.path.exists() and not self.path.is_dir():
            raise SpectgradeError(f"--out must be a folder, but {self.path} is a file.")
        existing = self._existing()
        replaced = {entry.resolve() for entry in existing}
        for source in inputs if replaced else ():
            if replaced.intersection([source.resolve(), *source.resolve().parents]):
                raise SpectgradeError(
                    f"Writing to {self.path} would replace the input {source}. "
                    "Choose another --out."
                )
        record = self._record()
        foreign = [entry for entry in existing if entry.name not in record.get("owned", ())]
        if kept := [entry for entry in foreign if entry.is_dir() or entry.name in _PRECIOUS]:
            raise SpectgradeError(
                f"{kept[0]} was not written by 'spectgrade {self.command}', so it is never "
                "replaced. Move it, or choose another --out."
            )
        if existing and not self.overwrite and record.get("finished", True):
            raise self._occupied("results")

    def begin(self, call: Any) -> None:
        """Claim the folder. Unfinished work is kept if `call` is what it was started with."""
        self.check()
        call_id = fingerprint([__version__, call])
        if self.overwrite:
            self._clear()
        elif self._existing() and self._record().get("call") != call_id:
            raise self._occupied("unfinished results of other inputs or settings")
        write_json(
            self._record_path,
            {"version": __version__, "call": call_id, "owned": self.owned, "finished": False},
        )

    def finish(self) -> None:
        write_json(self._record_path, self._record() | {"finished": True})

    @property
    def finished(self) -> bool:
        return bool(self._record().get("finished"))

    @property
    def _record_path(self) -> Path:
        return self.path / f".spectgrade-{self.command}.json"

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._record_path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _existing(self) -> list[Path]:
        """Of what this call writes, and of what the last one wrote."""
        names = {*self.owned, *self._record().get("owned", ())}
        return sorted(entry for entry in self.path.glob("*") if entry.name in names)

    def _clear(self) -> None:
        for entry in self._existing():
            try:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            except OSError as error:
                raise cannot_write(entry, error) from error

    def _occupied(self, what: str) -> SpectgradeError:
        names = first_few([entry.name for entry in self._existing()], 3)
        return SpectgradeError(
            f"{self.path} already holds {what} ({names}). "
            "Choose another --out, or add --overwrite to replace them."
        )
