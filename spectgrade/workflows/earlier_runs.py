"""Going on with a run that an earlier release left unfinished, by that release's method."""

from pathlib import Path
from typing import Any

from spectgrade.config import Config, Preprocessing
from spectgrade.config_files import load_config
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import read_record

_METHOD_OF_RELEASE = {"0.1.0": "fixed", "0.2.0": "following"}
# Today's values in the presets `default` and `quick`, and what they were in release 0.1.0.
_FORMAT_1_PRESETS: dict[tuple[str, str], dict[float, float]] = {
    ("augmentation", "gain"): {0.2: 0.1},
    ("training", "epochs"): {18: 40, 10: 20},
    ("training", "min_steps"): {230: 300},
}
_LATER_KEYS = {"preprocessing": {"reference", "regions"}, "grading": {"sensitivity"}}


def unfinished_release(out: StrPath, command: str) -> str:
    """The earlier release that left a run of this command unfinished in `out`, if one did."""
    record = read_record(Path(out), command)
    is_unfinished = record and not record.finished and record.version in _METHOD_OF_RELEASE
    return record.version if record and is_unfinished else ""


def method_of(release: str, method: Preprocessing) -> Preprocessing:
    """The method with that release's regions, unless the user chose other ones than the default."""
    if not release or method.regions != Preprocessing().regions:
        return method
    return method.model_copy(update={"regions": _METHOD_OF_RELEASE[release]})


def config_of(release: str, config: Config) -> Config:
    return config.model_copy(update={"preprocessing": method_of(release, config.preprocessing)})


def with_format_1_defaults(config: Config, out: StrPath) -> Config:
    """A value that the run has too was given by the user, and not by a preset."""
    path = Path(out, "config.toml")
    stored = load_config(path).model_dump() if path.exists() else None
    settings = config.model_dump()
    settings["preprocessing"]["regions"] = "fixed"
    for (section, key), earlier in _FORMAT_1_PRESETS.items():
        value = settings[section][key]
        if not stored or stored[section][key] != value:
            settings[section][key] = earlier.get(value, value)
    return Config.model_validate(settings)


def as_format_1_stored_it(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_LATER_KEYS)
