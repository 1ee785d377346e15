"""A table of labels, out of a folder's readings and into them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from spectgrade.batch.readings import Reading, add_reading, all_readings, labels_table, latest
from spectgrade.batch.store import Listed
from spectgrade.cohort.label import CONSENSUS, Label
from spectgrade.cohort.label_tables import read_rows
from spectgrade.cohort.matching import OTHER_FILE, ScanIndex, with_files_found
from spectgrade.errors import SpectgradeError
from spectgrade.scale import Scale
from spectgrade.viewer.sitting import Sitting

_TABLE_NAME = "The table"


@dataclass
class Outcome:
    loaded: int = 0
    same: int = 0
    problems: list[str] = field(default_factory=list)
    """They quote no grade, since the reader may be blinded."""
    stems: set[str] = field(default_factory=set)


def download(sitting: Sitting) -> bytes:
    """Give every reading or, to a blinded reader, those of the scans that they have read."""
    readings = all_readings(sitting.folder.database)
    listed = sitting.folder.listed()
    return labels_table((one for one in listed if sitting.may_see(one, readings[one.id])), readings)


def load(sitting: Sitting, content: bytes) -> Outcome:
    """Add a table's readings, each under its own reader. None replaces one that is here."""
    folder, outcome, scale = sitting.folder, Outcome(), Scale(sitting.folder.scale)
    with folder.database.transaction():
        listed = {one.row["scan"]: one for one in folder.listed()}
        index, known = ScanIndex(list(listed)), all_readings(folder.database)
        by_voice: dict[tuple[str, str], list[Label]] = defaultdict(list)
        usable, lost = with_files_found(
            _labels_in(content, scale, sitting.reader),
            lambda: {name: one.digest for name, one in listed.items()},
        )
        outcome.problems += [f"{one.place}, {one.scan}: {OTHER_FILE}" for one in lost]
        for label in usable:
            scans = index.match(label.scan).scans
            if problem := _why_unusable(label, [listed[name] for name in scans]):
                outcome.problems.append(f"{label.place}, {label.scan}: {problem}.")
            else:
                by_voice[scans[0], label.reader.casefold()].append(label)
        for (name, voice), labels in by_voice.items():
            one, place = listed[name], f"{labels[-1].place}, {name}"
            labels.sort(key=lambda label: label.read_at)
            readings = [_reading(label, one, scale, sitting.reader) for label in labels]
            grades, stored = {reading.grade for reading in readings}, known[one.id]
            here = latest(stored).get(voice)
            # To say whether a row matches would tell a blinded reader another's grade.
            is_hidden = not sitting.may_see(one, stored) and here != sitting.own(stored)
            if len(grades) > 1 and not all(label.read_at for label in labels):
                outcome.problems.append(f"{place}: one reader's rows disagree.")
            elif here and (here.grade == readings[-1].grade or is_hidden):
                outcome.same += 1
            elif here and (here.grade or "" < labels[-1].read_at < here.made):
                outcome.problems.append(f"{place}: that reader's other grade here is kept.")
            else:
                for reading in readings if len(grades) > 1 else readings[:1]:
                    add_reading(folder.database, reading)
                outcome.loaded += 1
                outcome.stems.add(one.stem)
    return outcome


def _labels_in(content: bytes, scale: Scale, own_name: str) -> list[Label]:
    """Read a label for each reader's grade. One that names no reader is the loader's own."""
    with TemporaryDirectory() as folder:
        path = Path(folder, _TABLE_NAME)
        path.write_bytes(content)
        try:
            rows = read_rows(path, scale)
        except SpectgradeError as error:
            raise SpectgradeError(str(error).replace(str(path), _TABLE_NAME)) from None
    labels = []
    for row in rows:
        votes = [replace(row, reader=name, rank=rank) for name, rank in row.votes]
        labels += votes or [replace(row, reader=row.reader or own_name)]
    return [label for label in labels if label.text or label.read_at]


def _why_unusable(label: Label, matches: list[Listed]) -> str:
    if len(matches) != 1:
        return "several scans here have this name" if matches else "no scan here has this name"
    row = matches[0].row
    if row["status"] == "refused":
        return "the scan was refused"
    if len({name.casefold().lstrip("0") for name in (label.patient, row["patient"]) if name}) > 1:
        return "the scan here is another patient's"
    return "its grade is not on the scale" if label.text and label.rank is None else ""


def _reading(label: Label, listed: Listed, scale: Scale, own_name: str) -> Reading:
    is_consensus = label.reader.casefold() == CONSENSUS
    reader = own_name if is_consensus else label.reader
    grade = "" if label.rank is None else scale.names[label.rank]
    made = (listed.id, label.read_at, reader, grade, label.blinded)
    return Reading(None, *made, is_consensus, listed.number, listed.image)
