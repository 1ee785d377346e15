"""A model folder's files: where they lie, and reading them only if they are whole."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from spectgrade.compat.models import EARLIER_BUNDLED, upgrade_manifest
from spectgrade.config_files import with_grading_changed
from spectgrade.errors import SpectgradeError
from spectgrade.model.manifest import FORMAT_VERSION, Manifest
from spectgrade.storage.files import StrPath, fingerprint
from spectgrade.version import __version__

MANIFEST_NAME = "model.json"
CONFIG_NAME = "config.toml"
CARD_NAME = "model-card.html"
NORMAL_NAME = "weights/normal.safetensors"
MODEL_ENTRIES = (MANIFEST_NAME, CARD_NAME, CONFIG_NAME, "weights")
NEWEST_BUNDLED = "builtin"
BUNDLED = {NEWEST_BUNDLED: Path(__file__).with_name(NEWEST_BUNDLED), **EARLIER_BUNDLED}


def model_folder(name: StrPath) -> Path:
    """Find a model's folder. One of the user's own wins over a bundled model of that name."""
    return Path(name) if Path(name).is_dir() else BUNDLED.get(os.fspath(name), Path(name))


def weights_name(network: int) -> str:
    return f"weights/fold-{network + 1}.safetensors"


def model_files(networks: int) -> list[str]:
    """List what `Model.save` writes."""
    return [MANIFEST_NAME, CONFIG_NAME, NORMAL_NAME, *map(weights_name, range(networks))]


def read_manifest(folder: Path, settings: Mapping[str, Any]) -> Manifest:
    """Read a manifest of any format, and change its decision rule by `settings`."""
    stored = read_stored_manifest(folder)
    upgrade_manifest(stored, folder, settings)
    try:
        manifest = Manifest.model_validate(stored)
    except ValidationError as error:
        raise SpectgradeError(
            f"{folder / MANIFEST_NAME} uses settings that spectgrade {__version__} lacks. "
            "Upgrade spectgrade."
        ) from error
    return manifest.model_copy(update={"config": with_grading_changed(manifest.config, settings)})


def read_stored_manifest(folder: Path) -> dict[str, Any]:
    """Read model.json as it is, and check its format version and its fingerprint."""
    path = folder / MANIFEST_NAME
    try:
        stored = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise SpectgradeError(
            f"{folder} is not a finished model: cannot read {MANIFEST_NAME} ({error.strerror}). "
            "Give the --out folder of 'spectgrade train'; if that run was cut short, repeat it."
        ) from error
    except (ValueError, TypeError) as error:
        raise _damage_error(path) from error
    if stored.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise SpectgradeError(
            f"{path} has the format version {stored.get('format_version')}, and spectgrade "
            f"{__version__} reads 1 to {FORMAT_VERSION}. Upgrade spectgrade."
        )
    content = {key: value for key, value in stored.items() if key != "fingerprint"}
    if stored.get("fingerprint") != fingerprint(content):
        raise _damage_error(path)
    return stored


def read_weights(path: Path, expected_fingerprint: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _damage_error(path) from error
    if fingerprint(content) != expected_fingerprint:
        raise _damage_error(path)
    return content


def _damage_error(path: Path) -> SpectgradeError:
    return SpectgradeError(
        f"{path} is missing, damaged or edited. Copy the model folder again, or retrain it."
    )


def packed_crop(crop: np.ndarray) -> bytes:
    return safetensors.numpy.save({"crop": crop})
