"""Every setting, with its default and its limits. configs/default.toml explains each."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from spectgrade.errors import SpectgradeError, did_you_mean
from spectgrade.storage.files import StrPath

_Count = Annotated[int, Field(ge=1, strict=True)]
_Amount = Annotated[float, Field(ge=0, strict=True)]
_Share = Annotated[float, Field(gt=0, lt=1, strict=True)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Preprocessing(_Section):
    crop_x_mm: Annotated[int, Field(ge=8, le=90, multiple_of=2)] = 48
    crop_y_mm: tuple[int, int] = (-44, 44)
    crop_z_mm: tuple[int, int] = (-24, 32)
    voxel_mm: Literal[2, 4] = 4

    @model_validator(mode="after")
    def _fits_the_grid(self) -> Self:
        for key, least, most in (("crop_y_mm", -126, 90), ("crop_z_mm", -72, 108)):
            low, high = getattr(self, key)
            if not least <= low <= high - 16 <= most - 16 or low % 2 or high % 2:
                raise ValueError(
                    f"{key} must be two even numbers from {least} to {most}, at least 16 apart"
                )
        return self

    @property
    def crop_mm(self) -> tuple[tuple[int, int], ...]:
        return (-self.crop_x_mm, self.crop_x_mm), self.crop_y_mm, self.crop_z_mm

    @property
    def crop_shape(self) -> tuple[int, ...]:
        return tuple((high - low) // self.voxel_mm + 1 for low, high in self.crop_mm)


class Network(_Section):
    backbone: Literal["hemispheres", "compact"] = "hemispheres"
    channels: Annotated[tuple[_Count, ...], Field(min_length=1)] = (16, 32)
    strides: tuple[_Count, ...] = (2, 2)
    features: _Count = 64
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    link: Literal["logit", "probit", "cloglog"] = "logit"

    @model_validator(mode="after")
    def _one_stride_a_layer(self) -> Self:
        if len(self.channels) != len(self.strides):
            raise ValueError("channels and strides must be equally long")
        return self


class Training(_Section):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    folds: Annotated[int, Field(ge=2)] = 5
    epochs: _Count = 40
    min_steps: _Count = 300
    batch_size: Annotated[int, Field(ge=2)] = 32
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.003
    weight_decay: _Amount = 0.05


class Augmentation(_Section):
    mirror: bool = True
    shift_mm: _Amount = 2.0
    turn_degrees: _Amount = 3.0
    stretch: _Amount = 0.04
    blur_fwhm_mm: _Amount = 9.0
    gain: _Amount = 0.15
    noise: _Amount = 0.2


class Rebalancing(_Section):
    method: Literal["ogo-sp", "balanced-batches", "none"] = "ogo-sp"
    frontier: Literal["beta", "gamma"] = "beta"
    quantiles: tuple[tuple[_Share, _Share], tuple[_Share, _Share]] = ((0.5, 0.75), (0.75, 0.9))
    neighbours: _Count = 5


class Grading(_Section):
    coverage: _Share = 0.9
    rule: Literal["amae", "most-probable", "costs"] = "amae"
    costs: tuple[tuple[float, ...], ...] = ()
    review_normal_above: Annotated[float, Field(ge=0, le=1)] = 0.09
    review_abnormal_below: Annotated[float, Field(ge=0, le=1)] = 0.7

    @model_validator(mode="after")
    def _costs_go_with_their_rule(self) -> Self:
        if self.rule == "costs" and not self.costs:
            raise ValueError("the rule 'costs' needs grading.costs, a row per true grade")
        return self


class Config(_Section):
    preprocessing: Preprocessing = Preprocessing()
    network: Network = Network()
    training: Training = Training()
    augmentation: Augmentation = Augmentation()
    rebalancing: Rebalancing = Rebalancing()
    grading: Grading = Grading()


def load_config(source: StrPath = "default", settings: Mapping[str, Any] | None = None) -> Config:
    """A preset or a TOML file, overridden by `settings` with keys like "training.epochs"."""
    path = _locate(source)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpectgradeError(f"Cannot read the config {path} as TOML: {error}.") from error
    _validated(tables, str(path))
    return _overridden(tables, settings or {})


def with_grading_changed(config: Config, settings: Mapping[str, Any]) -> Config:
    """A trained model's config, with the settings that can still be changed."""
    changed = _overridden(config.model_dump(), settings)
    changeable = [f"grading.{name}" for name in Grading.model_fields if name != "coverage"]
    if fixed := sorted(settings.keys() - changeable):
        raise SpectgradeError(
            f"--set: {fixed[0]} was fixed in training. Grading takes {', '.join(changeable)}."
        )
    return changed


def _overridden(tables: dict[str, Any], settings: Mapping[str, Any]) -> Config:
    for key, value in settings.items():
        if key not in _known_keys():
            raise SpectgradeError(f"--set: {_unknown(key)}")
        section, name = key.split(".")
        tables.setdefault(section, {})[name] = value
    return _validated(tables, "--set")


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """KEY=VALUE pairs, where a value is TOML or else a bare word."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SpectgradeError(
                f"--set needs KEY=VALUE, such as training.epochs=80; found '{assignment}'."
            )
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def _locate(source: StrPath) -> Path:
    package = Path(__file__).parent
    # A wheel carries configs/ inside the package; a checkout has it beside the package.
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    presets = {path.stem: path for path in sorted(folder.glob("*.toml"))}
    if isinstance(source, str) and source in presets:
        return presets[source]
    if not Path(source).is_file():
        raise SpectgradeError(
            f"--config '{source}' is neither a file nor a preset. "
            f"{did_you_mean(str(source), presets)}"
        )
    return Path(source)


def _validated(tables: dict[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(tables)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden":
            raise SpectgradeError(f"{source}: {_unknown(key)}") from None
        expected = problem["msg"].removeprefix("Value error, ")
        raise SpectgradeError(f"{source}: {key}: {expected}; found {problem['input']!r}.") from None


def _known_keys() -> list[str]:
    return [f"{section}.{name}" for section, keys in Config().model_dump().items() for name in keys]


def _unknown(key: str) -> str:
    name = key.rpartition(".")[2]
    misplaced = [known for known in _known_keys() if known.endswith(f".{name}")]
    word = misplaced[0] if misplaced else key
    return f"unknown key '{key}'. {did_you_mean(word, [*_known_keys(), *Config.model_fields])}"
