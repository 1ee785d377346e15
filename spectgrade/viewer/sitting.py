"""One reader at work, and all that they may see. Blinding is enforced here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spectgrade.batch.examination import Examination
from spectgrade.batch.readings import (
    Reading,
    add_reading,
    all_readings,
    latest,
    moment,
    readings_of,
)
from spectgrade.batch.store import Listed
from spectgrade.cohort.label import CONSENSUS
from spectgrade.errors import SpectgradeError
from spectgrade.reports.scan.worklist import listing
from spectgrade.viewer.folder import OpenFolder

LONGEST_NAME = 64
# A list of what may be sent, so that a new column is hidden until someone decides otherwise.
_NO_ANSWERS = ("key", "scan", "page", "patient", "patientPage", "sidesKnown")
_ANSWERS = (
    *("status", "grade", "low", "high", "abnormal", "left", "right", "reason"),
    *("finalisedBy", "lostConclusion"),
)

Row = dict[str, Any]


class OutOfDateError(SpectgradeError):
    """The page that asks for a change did not show what the folder holds."""


def reader_name(typed: str) -> str:
    name = " ".join(typed.split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()) or name.casefold() == CONSENSUS:
        raise SpectgradeError(f"Give your own name, in at most {LONGEST_NAME} letters.")
    return name


def listed_of(examination: Examination) -> Listed:
    version = examination.version
    row = json.loads(listing(examination.entry, version))
    return Listed(
        examination.id,
        examination.stem,
        version.number,
        version.image,
        examination.seen.digest,
        row,
    )


def check_current(examination: Examination, key: str, number: int) -> None:
    if (examination.entry.key, examination.version.number) != (key, number):
        raise OutOfDateError(
            "The result has changed since this page showed it, so nothing was saved."
        )


@dataclass(frozen=True)
class Sitting:
    folder: OpenFolder
    reader: str
    blinded: bool
    root: str
    """The address that its pages lie under."""

    def own(self, readings: Sequence[Reading]) -> Reading | None:
        return latest(readings).get(self.reader.casefold())

    def may_see(self, listed: Listed, readings: Sequence[Reading]) -> bool:
        """Whether an examination's answers may be sent. A refusal is no answer."""
        own = self.own(readings)
        has_read = bool(own and own.grade and own.is_of(listed.image))
        return not self.blinded or has_read or listed.row["status"] == "refused"

    def may_see_results(self, examination: Examination) -> bool:
        readings = readings_of(self.folder.database, examination.id)
        return self.may_see(listed_of(examination), readings)

    def row(self, listed: Listed, readings: Sequence[Reading]) -> Row:
        may_see, stem = self.may_see(listed, readings), listed.stem
        row = {key: listed.row[key] for key in _NO_ANSWERS + (_ANSWERS if may_see else ())}
        if not may_see:
            row["status"] = None
        return row | {
            "stem": stem,
            "number": listed.number,
            "thumbnail": f"thumbnails/{stem}.png" if listed.row["thumbnail"] else "",
            "reading": _shown(self.own(readings), listed),
            "consensus": _shown(latest(readings).get(CONSENSUS), listed) if may_see else None,
        }

    def row_of(self, examination: Examination) -> Row:
        return self.row(listed_of(examination), readings_of(self.folder.database, examination.id))

    def rows(self) -> list[Row]:
        readings = all_readings(self.folder.database)
        return [self.row(listed, readings.get(listed.id, ())) for listed in self.folder.listed()]

    def history(self, examination: Examination) -> list[Row]:
        readings = readings_of(self.folder.database, examination.id)
        return [
            {
                "reader": f"Consensus, by {one.reader}" if one.is_consensus else one.reader,
                "grade": one.grade,
                "blinded": "unknown" if one.blinded is None else "yes" if one.blinded else "no",
                "made": one.made,
            }
            for one in (readings if self.may_see(listed_of(examination), readings) else ())
        ]

    def disagreements(self) -> list[Row]:
        """List the scans whose readers and model differ, those without a consensus first."""
        everyones, scale, rows = all_readings(self.folder.database), self.folder.scale, []
        for listed in self.folder.listed():
            if not (readings := everyones.get(listed.id)) or not self.may_see(listed, readings):
                continue
            given = [one for one in latest(readings).values() if one.grade]
            model = [] if listed.row["grade"] is None else [scale[listed.row["grade"]]]
            if len({*model, *(one.grade for one in given)}) > 1:
                voices = [_shown(one, listed) for one in given if not one.is_consensus]
                rows.append(self.row(listed, readings) | {"voices": voices})
        return sorted(rows, key=is_settled)

    def read(
        self, stem: str, grade: str, key: str, number: int, previous: int | None, is_consensus: bool
    ) -> None:
        """Save a grade, if the page had shown this result and the `previous` reading."""
        database = self.folder.database
        if grade not in (*self.folder.scale, ""):
            raise SpectgradeError("That grade is not on this folder's scale. Reload the page.")
        with database.transaction():
            examination = self.folder.examination(stem)
            check_current(examination, key, number)
            if examination.entry.result.status == "refused":
                raise SpectgradeError("A refused scan cannot be read.")
            if is_consensus and not self.may_see_results(examination):
                raise SpectgradeError("You are blinded to this scan. Read it first.")
            readings, image = readings_of(database, examination.id), examination.version.image
            last = latest(readings).get(CONSENSUS) if is_consensus else self.own(readings)
            if last and (last.grade, last.number) == (grade, number):
                return  # A double click, or a second try after an answer was lost.
            if (last and last.id) != previous:
                raise OutOfDateError(
                    "This grade was changed elsewhere, so nothing was saved. Choose again to "
                    "replace it."
                )
            is_first = not (is_consensus or (last and last.is_of(image)))
            blinded = self.blinded and is_first
            made = (examination.id, moment(), self.reader, grade)
            add_reading(database, Reading(None, *made, blinded, is_consensus, number, image))


def is_settled(row: Row) -> bool:
    consensus = row["consensus"]
    return bool(consensus and consensus["grade"] and not consensus["isStale"])


def _shown(reading: Reading | None, listed: Listed) -> Row | None:
    if reading is None:
        return None
    is_stale = bool(reading.grade) and reading.number != listed.number
    return {"id": reading.id, "reader": reading.reader, "grade": reading.grade, "isStale": is_stale}
