import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client
from torch import nn

import spectgrade
from spectgrade import SpectgradeError
from spectgrade.running import cluster as cluster_module
from spectgrade.running.local import Cost
from spectgrade.running.runner import Runner
from tests.helpers import TINY, contents, stop_at


class Cluster:
    def __init__(self, stack, folder):
        # The scheduler writes this once it is ready, so nothing connects to it too early.
        self._stack, self._meeting, self.workers = stack, folder / "scheduler.json", []
        self._start("scheduler", "--port", "0")
        self._client = Client(scheduler_file=str(self._meeting), timeout=120, set_as_default=False)
        stack.enter_context(self._client)
        self.address = self._client.scheduler.address

    def fill_up(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", "--nthreads", "1", "--no-nanny"))
        self._client.wait_for_workers(2, timeout=120)

    def killing_a_worker_in(self, stage_name):
        def progress(stage, done, total):
            if stage == stage_name and done == 1:
                self.workers[-1].kill()
                self.workers[-1].wait()

        return {"scheduler": self.address, "progress": progress}

    @property
    def alive(self):
        return [worker.poll() is None for worker in self.workers]

    def _start(self, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *loopback]
        command += ["--scheduler-file", self._meeting]
        process = self._stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self._stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.fill_up()
    return shared_cluster


def test_grade_gives_the_local_results_though_a_worker_is_killed(cluster, model, cohort, tmp_path):
    remote = spectgrade.grade(
        model, cohort, tmp_path / "dask", **cluster.killing_a_worker_in("Grading")
    )
    assert cluster.alive == [True, False]
    assert remote == spectgrade.grade(model, cohort, tmp_path / "local")
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


@pytest.mark.usefixtures("quick_reports")
def test_train_gives_the_local_model_though_a_worker_is_killed(cluster, cohort, tmp_path):
    settings = TINY | {"training.folds": 4}
    remote = cluster.killing_a_worker_in("Training folds")
    spectgrade.train(cohort, tmp_path / "dask", settings=settings, **remote)
    assert cluster.alive == [True, False]
    spectgrade.train(cohort, tmp_path / "local", settings=settings)
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


def test_a_worker_that_cannot_see_the_scans_says_so(cluster, tmp_path):
    with pytest.raises(SpectgradeError, match=r"cannot see .*elsewhere.* share"):
        list(Runner(cluster.address).as_finished(abs, [1], Cost(0), tmp_path / "elsewhere"))


def test_a_missing_scheduler_fails_before_any_scan_is_read(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SpectgradeError, match="No Dask scheduler answers"):
            spectgrade.train(cohort, tmp_path, scheduler=address, progress=stop_at("", 0))


@pytest.mark.usefixtures("quick_reports")
def test_a_registered_backbone_reaches_the_workers(cluster, cohort, tmp_path):
    spectgrade.register_backbone("remote", lambda _: nn.Conv3d(1, 2, 5, 4))
    settings = TINY | {"network.backbone": "remote"}
    spectgrade.train(cohort, tmp_path, settings=settings, scheduler=cluster.address)
    scan = next(cohort.glob("scans/*"))
    remote = spectgrade.grade(tmp_path, scan, scheduler=cluster.address)
    assert remote == spectgrade.grade(tmp_path, scan)
