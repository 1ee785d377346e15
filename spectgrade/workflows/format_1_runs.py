"""Going on with a `train` that release 0.1.0 left unfinished, by its method."""

from pathlib import Path
from typing import Any

from spectgrade.config import Augmentation, Config
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import read_record

_RELEASE = "0.1.0"
_ITS_GAIN = 0.1
_LATER_KEYS = {"preprocessing": {"reference", "regions"}, "grading": {"sensitivity"}}


def is_unfinished(out: StrPath) -> bool:
    record = read_record(Path(out), "train")
    return record is not None and record.version == _RELEASE and not record.finished


def with_its_defaults(config: Config) -> Config:
    changes: dict[str, Any] = {
        "preprocessing": config.preprocessing.model_copy(update={"regions": "fixed"})
    }
    if config.augmentation.gain == Augmentation().gain:
        changes["augmentation"] = config.augmentation.model_copy(update={"gain": _ITS_GAIN})
    return config.model_copy(update=changes)


def as_it_was_stored(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_LATER_KEYS)
