"""Going on with what an earlier release left unfinished."""

import pytest

from spectgrade.config_files import load_config
from spectgrade.workflows.format_1_runs import with_its_defaults


@pytest.mark.parametrize(("preset", "schedule"), [("default", (40, 300)), ("quick", (20, 120))])
def test_an_unfinished_run_goes_on_with_the_releases_presets(preset, schedule, tmp_path):
    config = with_its_defaults(load_config(preset), tmp_path)
    assert (config.training.epochs, config.training.min_steps) == schedule
    assert (config.augmentation.gain, config.preprocessing.regions) == (0.1, "fixed")


def test_an_unfinished_run_keeps_a_value_that_its_user_chose(tmp_path):
    stored = "[training]\nepochs = 10\nmin_steps = 300\n[augmentation]\ngain = 0.2\n"
    (tmp_path / "config.toml").write_text(stored, encoding="utf-8")
    chosen = {"training.epochs": 10, "augmentation.gain": 0.2}
    config = with_its_defaults(load_config("default", chosen), tmp_path)
    assert (config.training.epochs, config.training.min_steps) == (10, 300)
    assert config.augmentation.gain == 0.2
