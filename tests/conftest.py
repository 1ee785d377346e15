import os
from pathlib import Path

import pytest
from hypothesis import settings

import spectgrade
from tests.helpers import TINY

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SPECTGRADE_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("The public test files are absent; name their folder in SPECTGRADE_TEST_DATA.")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return spectgrade.simulate(tmp_path_factory.mktemp("cohort"), scans=[12, 5, 5, 6], seed=3)


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    spectgrade.train(cohort, folder, settings=TINY | {"training.min_steps": 100})
    return folder
