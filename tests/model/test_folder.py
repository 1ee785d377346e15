import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spectgrade
from spectgrade import SpectgradeError
from spectgrade.config_files import load_config
from spectgrade.geometry.atlas import striatal_regions
from spectgrade.measurement.crop import crop_striatum
from spectgrade.model.folder import read_manifest
from spectgrade.model.model import Model
from tests.helpers import fixed_binding_ratios, measure, on_grid, scans_of


def test_the_folder_describes_itself_and_holds_no_pickle(model):
    manifest = json.loads((model / "model.json").read_text())
    assert manifest["format_version"] == 3
    assert {"reference", "regions", "crop_x_mm"} <= set(manifest["config"]["preprocessing"])
    assert manifest["scale"] == ["normal", "mild", "moderate", "severe"]
    assert manifest["trained_on"] == "simulated"
    assert manifest["scans_per_grade"] == [12, 5, 5, 6]
    assert "torch" in manifest["versions"]
    kinds = {".json", ".toml", ".safetensors", ".csv", ".png", ".svg", ".pdf", ".html", ".md"}
    assert {path.suffix for path in model.rglob("*") if path.is_file()} <= kinds


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("weights/fold-2.safetensors", lambda old: old[:-1] + bytes([old[-1] ^ 1]), "damaged"),
        ("model.json", lambda old: old.replace(b'"simulated"', b'"user data"'), "edited"),
        ("model.json", lambda old: old[:50], "damaged"),
        ("model.json", lambda old: old.replace(b'_version": 3', b'_version": 99'), "Upgrade"),
    ],
)
def test_a_harmed_model_grades_nothing(model, cohort, tmp_path, name, harm, message):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).write_bytes(harm((copy / name).read_bytes()))
    with pytest.raises(SpectgradeError, match=message):
        spectgrade.grade(copy, scans_of(cohort, 0)[0])


def test_a_stored_format_1_model_gives_what_it_gave(left_lesion):
    folder, regions = Path(__file__).parents[1] / "release/format-1", striatal_regions()
    uptake = (1 + 3 * regions["striatum_right"] + 2 * regions["caudate_left"]).astype(np.float32)
    stored = read_manifest(folder, {}).config
    method = stored.preprocessing
    scan = replace(
        measure(left_lesion[0]),
        method=method,
        crop=crop_striatum(on_grid(uptake), 1, method),
        sbr=fixed_binding_ratios(uptake),
        quality={"noise": 0.04, "core": 0.9, "air": 0.0},
    )
    result = spectgrade.Model.load(folder).grade(scan)
    assert result.probabilities == pytest.approx([0.08374, 0.31638, 0.47338, 0.12650], abs=1e-4)
    assert (result.grade_low, result.grade, result.grade_high) == (1, 2, 3)
    assert result.z["putamen_left"] == pytest.approx(-5.585, abs=1e-3)
    assert (method.reference, method.regions) == ("cerebrum", "fixed")
    added_since = {"preprocessing.regions": "fixed", "ratios.weight": 0}
    assert load_config(folder / "config.toml", added_since) == stored


def test_a_saved_model_is_the_one_that_was_loaded(model, cohort, tmp_path):
    scan, rule = scans_of(cohort, 1)[0], {"grading.rule": "most-probable"}
    Model.load(model).save(tmp_path)
    assert Model.load(tmp_path).fingerprint == Model.load(model).fingerprint
    changed = Model.load(model, settings=rule)
    with pytest.raises(SpectgradeError, match="already holds"):
        changed.save(tmp_path)
    changed.save(tmp_path, overwrite=True)
    again = Model.load(tmp_path)
    assert again.manifest.config.grading.rule == "most-probable"
    assert again.fingerprint != changed.fingerprint
    assert again.grade(scan).probabilities == changed.grade(scan).probabilities
