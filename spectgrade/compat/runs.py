"""Going on with a run that an earlier release left unfinished, by that release's defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spectgrade.config import Config, Preprocessing
from spectgrade.config_files import load_config
from spectgrade.storage.files import StrPath
from spectgrade.storage.run_record import read_record

_METHOD_OF_RELEASE = {"0.1.0": "fixed", "0.2.0": "following"}
# Today's values in the presets `default` and `quick`, and what they were in release 0.1.0.
_FORMAT_1_PRESETS: dict[tuple[str, str], dict[float, float]] = {
    ("augmentation", "gain"): {0.2: 0.1},
    ("training", "epochs"): {18: 40, 10: 20},
    ("training", "min_steps"): {230: 300},
}
_KEYS_OF_FORMAT_3: dict[str, Any] = {"ratios": True, "augmentation": {"bend_mm"}}
_KEYS_OF_FORMAT_2 = {"preprocessing": {"reference", "regions"}, "grading": {"sensitivity"}}
# Today's defaults, and what both earlier releases had.
_EARLIER_DEFAULTS: dict[tuple[str, str], tuple[Any, Any]] = {
    ("rebalancing", "method"): ("progression", "ogo-sp"),
    ("grading", "review_normal_above"): (0.11, 0.09),
    ("grading", "review_abnormal_below"): (0.65, 0.7),
}


@dataclass(frozen=True)
class EarlierRun:
    folder: Path
    release: str
    """Empty if the folder holds no such run. The methods then change nothing."""

    @classmethod
    def find(cls, out: StrPath, command: str, *, overwrite: bool) -> "EarlierRun":
        record = None if overwrite else read_record(Path(out), command)
        if record and not record.finished and record.version in _METHOD_OF_RELEASE:
            return cls(Path(out), record.version)
        return cls(Path(out), "")

    @property
    def drew_ellipsoids(self) -> bool:
        return bool(self.release)

    def with_its_method(self, config: Config) -> Config:
        """Use the release's measurement method and defaults, where the user chose none."""
        if not self.release:
            return config
        settings = config.model_dump()
        settings["ratios"]["weight"] = 0.0
        method = (Preprocessing().regions, _METHOD_OF_RELEASE[self.release])
        for (section, key), (today, then) in (
            _EARLIER_DEFAULTS | {("preprocessing", "regions"): method}
        ).items():
            if settings[section][key] == today:
                settings[section][key] = then
        return Config.model_validate(settings)

    def described(self, config: Config) -> dict[str, Any]:
        """List the settings as the release did in its record of the call."""
        return config.model_dump(mode="json", exclude=_KEYS_OF_FORMAT_3 if self.release else None)

    def with_its_training(self, config: Config) -> Config:
        """Use the release's method and presets. A value that the run has too was the user's."""
        if self.release != "0.1.0":
            return self.with_its_method(config)
        path = self.folder / "config.toml"
        stored = load_config(path).model_dump() if path.exists() else None
        settings = self.with_its_method(config).model_dump()
        settings["preprocessing"]["regions"] = "fixed"
        for (section, key), earlier in _FORMAT_1_PRESETS.items():
            value = settings[section][key]
            if not stored or stored[section][key] != value:
                settings[section][key] = earlier.get(value, value)
        return Config.model_validate(settings)

    def training_call(
        self, data: str, scale: Sequence[str], config: Config, sites: list[str]
    ) -> list[Any]:
        """Describe a training as the release did, which left out the scans' sites."""
        if self.release == "0.1.0":
            later = _KEYS_OF_FORMAT_2 | _KEYS_OF_FORMAT_3
            return [data, scale, config.model_dump(mode="json", exclude=later)]
        return [data, scale, self.described(config), *([] if self.release else [sites])]
