import json
import shutil

import pytest

import spectgrade
from spectgrade import SpectgradeError
from tests.helpers import scans_of


def test_the_folder_describes_itself_and_holds_no_pickle(model):
    manifest = json.loads((model / "model.json").read_text())
    assert manifest["format_version"] == 1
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
        ("model.json", lambda old: old.replace(b'_version": 1', b'_version": 99'), "Upgrade"),
    ],
)
def test_a_harmed_model_grades_nothing(model, cohort, tmp_path, name, harm, message):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / name).write_bytes(harm((copy / name).read_bytes()))
    with pytest.raises(SpectgradeError, match=message):
        spectgrade.grade(copy, scans_of(cohort, 0)[0])
