"""Going on with a `train` that release 0.1.0 left unfinished, by its method."""

from pathlib import Path
from typing import Any

from spectgrade.config import Config
from spectgrade.config_files import load_config
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import read_record

_RELEASE = "0.1.0"
# Today's values in the presets `default` and `quick`, and what they were.
_ITS_PRESETS: dict[tuple[str, str], dict[float, float]] = {
    ("augmentation", "gain"): {0.2: 0.1},
    ("training", "epochs"): {18: 40, 10: 20},
    ("training", "min_steps"): {230: 300},
}
_LATER_KEYS = {"preprocessing": {"reference", "regions"}, "grading": {"sensitivity"}}


def is_unfinished(out: StrPath) -> bool:
    record = read_record(Path(out), "train")
    return record is not None and record.version == _RELEASE and not record.finished


def with_its_defaults(config: Config, out: StrPath) -> Config:
    """A value that the run has too was given by the user, and not by a preset."""
    path = Path(out, "config.toml")
    stored = load_config(path).model_dump() if path.exists() else None
    settings = config.model_dump()
    settings["preprocessing"]["regions"] = "fixed"
    for (section, key), earlier in _ITS_PRESETS.items():
        value = settings[section][key]
        if not stored or stored[section][key] != value:
            settings[section][key] = earlier.get(value, value)
    return Config.model_validate(settings)


def as_it_was_stored(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_LATER_KEYS)
