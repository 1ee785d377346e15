"""Which files release 0.1.0 wrote into an output folder, whose record names only its entries."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from spectgrade.storage.csv_output import remove_guard
from spectgrade.storage.files import distinct_stems
from spectgrade.storage.journal import Journal

_IN_SUBFOLDERS = re.compile(
    r"scans/sim\d+-\d{4,}\.nii\.gz"
    r"|synthetic/blend-\d{4,}\.nii\.gz"
    r"|tasks/[\w-]+\.repeat-\d+\.fold-\d+\.json"
    r"|weights/(fold-\d+|normal)\.safetensors"
    r"|evaluation/(metrics\.json|report\.html|roc\.(png|svg|pdf|csv)|(grades|folds|findings)\.csv)"
    r"|evaluation/curves/fold-\d+\.json"
)


def format_1_files(folder: Path, owned: Sequence[str]) -> list[str]:
    files = [name for name in owned if (folder / name).is_file()]
    if "grades.csv" in owned:
        stems = distinct_stems(_graded_scans(folder)).values()
        for entry, suffix in (("aligned", "nii.gz"), ("reports", "html")):
            if entry in owned:
                files += [f"{entry}/{stem}.{suffix}" for stem in stems]
    elif "training-scans" not in owned:  # The demo's parts have records of their own.
        inside = (path for name in owned for path in (folder / name).rglob("*"))
        names = (path.relative_to(folder).as_posix() for path in inside)
        files += filter(_IN_SUBFOLDERS.fullmatch, names)
    return files


def _graded_scans(folder: Path) -> list[str]:
    try:
        with (folder / "grades.csv").open(encoding="utf-8", errors="replace", newline="") as stream:
            return [remove_guard(row[0]) for row in list(csv.reader(stream))[1:] if row]
    except FileNotFoundError:
        journal = Journal(folder / "grades.unfinished.jsonl")
        return [entry["result"]["scan"] for entry in journal.entries()]
