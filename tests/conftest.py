import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import spectgrade
from spectgrade.simulation.cameras import NAMED_CAMERAS
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from tests.helpers import TINY

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As inside spectgrade's own batches, where it is also faster."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_cache():
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECTGRADE_CACHE", "off")
        yield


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


@pytest.fixture(scope="session")
def left_lesion():
    """A native scan whose left putamen is lost, and its true pose."""
    rng = np.random.default_rng(4)
    (patient,) = draw_patients([1, 0, 0, 0], rng)
    patient.binding["left"].update(posterior_putamen=0.7, anterior_putamen=2)
    scan, pose = examine(patient, NAMED_CAMERAS[1], rng, native=True)
    return replace(scan, voxels=scan.voxels.astype(np.float32)), pose.matrix
