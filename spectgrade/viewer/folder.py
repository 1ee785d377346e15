"""A results folder that is open for reading, and making one of its examinations again."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from spectgrade.alignment.pose import AlignmentOptions
from spectgrade.batch.examination import Examination, Place, Recipe
from spectgrade.batch.folder import ResultsFolder
from spectgrade.batch.jobs import Job, stamp_of
from spectgrade.batch.migration import holds_earlier_results, migrate_without_model
from spectgrade.batch.scan_files import OutputOptions
from spectgrade.batch.store import Listed, Store
from spectgrade.batch.work import ScanWork
from spectgrade.cohort.patients import patient_code
from spectgrade.config import Preprocessing
from spectgrade.config_files import validate
from spectgrade.errors import SpectgradeError
from spectgrade.flags import Code
from spectgrade.model.folder import BUNDLED
from spectgrade.model.model import Model
from spectgrade.output_folder import FolderBusyError, OutputFolder
from spectgrade.readers.discovery import ScanFile, find_scans
from spectgrade.results.result import has_flag
from spectgrade.scale import Scale
from spectgrade.storage.database import Database
from spectgrade.storage.files import fingerprint
from spectgrade.storage.run_record import read_record

_TABLES = {"grade": "grades", "measure": "measures"}
_SECONDS_TO_WAIT, _SECONDS_BETWEEN_TRIES = 20, 0.1
_APPEND = "Run the command that made this folder once more, with --append, and reload."


@dataclass(frozen=True)
class ModelSummary:
    """What the pages say of a model. The results hold it, so the model itself may be gone."""

    fingerprint: str
    trained_on: str
    chance_warning: str


class OpenFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database, self._command = _open_database(path)
        self.store = Store(self.database)
        self._listed: tuple[object, list[Listed]] = (None, [])
        self._model = lru_cache(1)(self._find_model)

    @property
    def scale(self) -> tuple[str, ...]:
        first = self.store.first()
        return (first.entry.result.scale if first else ()) or Scale().names

    @property
    def summary(self) -> ModelSummary | None:
        if not (first := self.store.first()) or not (result := first.entry.result).model:
            return None
        chance = str(Code.CHANCE_MODEL()) if has_flag(result, Code.CHANCE_MODEL) else ""
        return ModelSummary(result.model, result.trained_on, chance)

    def listed(self) -> list[Listed]:
        """List the worklist's rows, which are read again only once the results have changed."""
        state = self.database.query(
            "SELECT id, made, (SELECT max(position) FROM examinations) FROM results"
            " ORDER BY id DESC LIMIT 1"
        )
        if state != self._listed[0]:
            self._listed = state, self.store.listed()
        return self._listed[1]

    def examination(self, stem: str) -> Examination:
        if not (found := self.store.find("stem", stem)):
            raise SpectgradeError("This folder has no such scan. Go back to the worklist.")
        return found[0]

    def own_file(self, name: str) -> bytes | None:
        """Read a report. A link that leads out of the reports' own folder is not followed."""
        path = self.path.resolve() / name
        if path.resolve() != path or not path.is_file():
            return None
        return path.read_bytes()

    @property
    def model(self) -> Model | None:
        """The model that gave the results, or None for measures."""
        if self._command == "measure":
            return None
        return self._model(self.store.fact("grader")[0], fingerprint(self.store.fact("model")))

    def work(self, examination: Examination) -> ScanWork:
        outputs = OutputOptions(**_recipe_of(examination).outputs)
        if model := self.model:
            return ScanWork.grading(model, outputs)
        regions = self.store.fact("grader")[1]
        return ScanWork(None, validate(Preprocessing, {"regions": regions}, "view"), outputs)

    def job(self, examination: Examination) -> Job:
        """Describe the job that gave an examination its result."""
        file, stated = self._find_scan(examination), examination.stated
        mark = examination.entry.patient.removeprefix(patient_code(file.identity))
        return Job(
            replace(file, name=examination.name, keys=examination.seen.keys),
            examination.seen.place,
            stamp_of(file),
            stated,
            alignment=AlignmentOptions(_recipe_of(examination).as_given, examination.nudge),
            issuer_mark="" if stated.patient else mark,
            stem=examination.stem,
            earlier=examination,
            moved_by=examination.moved_by,
        )

    def revise(self, stem: str, change: Callable[[Job], Job]) -> None:
        """Wait for the folder, and make an examination again by the job that `change` gives."""
        deadline = time.monotonic() + _SECONDS_TO_WAIT
        while True:
            folder = ResultsFolder(self.database, self.work(self.examination(stem)), append=True)
            with suppress(FolderBusyError), folder.output:
                return folder.revise(change(self.job(self.examination(stem))))
            if time.monotonic() > deadline:
                raise SpectgradeError(
                    "A batch is being graded into this folder. Try again after it."
                )
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _find_model(self, wanted: str, _where: str) -> Model:
        place, rule = self.store.fact("model") or (None, {})
        settings = {f"grading.{key}": value for key, value in rule.items()}
        for folder in [*(Place(**place).candidates(self.path) if place else ()), *BUNDLED.values()]:
            with suppress(SpectgradeError):
                if (model := Model.read(folder, settings, "cpu")).fingerprint == wanted:
                    return model
        raise SpectgradeError(f"The model {wanted} is no longer where it was. {_APPEND}")

    def _find_scan(self, examination: Examination) -> ScanFile:
        recipe = _recipe_of(examination)
        for folder in recipe.folder.candidates(self.path):
            with suppress(SpectgradeError):
                file = find_scans([folder / name for name in recipe.files]).scans[0]
                if file.digest() == examination.seen.digest:
                    return file
        raise SpectgradeError(
            "The scan's file has been moved, changed or removed since it was graded. Give it to "
            "this folder again with --append, or send it to the node again, and reload."
        )


def _recipe_of(examination: Examination) -> Recipe:
    if not examination.recipe:
        raise SpectgradeError(f"An earlier release did not note where this scan lies. {_APPEND}")
    return examination.recipe


def _open_database(folder: Path) -> tuple[Database, str]:
    """Open a folder's grades or else its measures."""
    for command, table in _TABLES.items():
        if record := read_record(folder, command):
            database = Database(folder, table)
            if Store(database).is_empty and holds_earlier_results(folder, table):
                with OutputFolder(folder, command, record.owned, append=True):
                    migrate_without_model(database, table)
            return database, command
    raise SpectgradeError(
        f"{folder} is no results folder. Give the --out folder of grade, measure or serve."
    )
