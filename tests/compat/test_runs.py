"""Going on with what an earlier release left unfinished."""

import pytest

import spectgrade
from spectgrade.compat.runs import EarlierRun
from spectgrade.config_files import load_config
from tests.helpers import TINY, Stop, contents, scans_of, stop_at


@pytest.mark.parametrize(("preset", "schedule"), [("default", (40, 300)), ("quick", (20, 120))])
def test_an_unfinished_run_goes_on_with_the_releases_presets(preset, schedule, tmp_path):
    config = EarlierRun(tmp_path, "0.1.0").with_its_training(load_config(preset))
    assert (config.training.epochs, config.training.min_steps) == schedule
    assert (config.augmentation.gain, config.preprocessing.regions) == (0.1, "fixed")


def test_an_unfinished_run_keeps_a_value_that_its_user_chose(tmp_path):
    stored = "[training]\nepochs = 10\nmin_steps = 300\n[augmentation]\ngain = 0.2\n"
    (tmp_path / "config.toml").write_text(stored, encoding="utf-8")
    chosen = {"training.epochs": 10, "augmentation.gain": 0.2}
    config = EarlierRun(tmp_path, "0.1.0").with_its_training(load_config("default", chosen))
    assert (config.training.epochs, config.training.min_steps) == (10, 300)
    assert config.augmentation.gain == 0.2


def leave_unfinished(call, stage, monkeypatch):
    """As release 0.2.0 would."""
    with monkeypatch.context() as patch:
        patch.setattr("spectgrade.output_folder.__version__", "0.2.0")
        patch.setattr(EarlierRun, "find", lambda out, *_, **__: EarlierRun(out, "0.2.0"))
        with pytest.raises(Stop):
            call(stop_at(stage))


@pytest.mark.usefixtures("quick_reports")
def test_an_unfinished_training_keeps_its_method(cohort, tmp_path, monkeypatch, caplog):
    def train(progress):
        following = TINY | {"preprocessing.regions": "following"}
        spectgrade.train(cohort, tmp_path / "model", settings=following, progress=progress)

    leave_unfinished(train, "Training", monkeypatch)
    spectgrade.train(cohort, tmp_path / "model", settings=TINY)
    assert load_config(tmp_path / "model/config.toml").preprocessing.regions == "following"
    for scan in scans_of(cohort, 1)[:2]:
        spectgrade.grade(tmp_path / "model", scan, tmp_path / "grades", append=True)
    assert "earlier measurement method, 'following'. To move to the newest" in caplog.text


def test_an_unfinished_simulation_keeps_its_heads(tmp_path, monkeypatch):
    def simulate(progress):
        spectgrade.simulate(tmp_path / "resumed", scans=2, ellipsoids=True, progress=progress)

    leave_unfinished(simulate, "Simulating", monkeypatch)
    resumed = spectgrade.simulate(tmp_path / "resumed", scans=2)
    whole = spectgrade.simulate(tmp_path / "whole", scans=2, ellipsoids=True)
    assert contents(resumed) == contents(whole)
