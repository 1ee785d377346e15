import os
import subprocess
import sys
import time

import psutil
import pytest

import spectgrade
from spectgrade import SpectgradeError, tasks


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(tasks, "_JOBS_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(tasks, "_cores", lambda: 2)


def test_results_keep_their_order_and_come_from_other_processes(two_processes):
    results = tasks.map_in_processes(lambda n: (n, os.getpid()), range(200), "", tasks.silent)
    numbers, workers = zip(*results, strict=True)
    assert numbers == tuple(range(200))
    assert os.getpid() not in workers


@pytest.mark.filterwarnings("ignore:.* tasks")
def test_work_runs_only_a_little_ahead_of_its_use():
    started = []
    results = tasks.map_in_threads(started.append, range(1000), "", tasks.silent)
    next(results)
    time.sleep(0.2)
    assert 0 < len(started) < 100
    results.close()


def test_a_dead_worker_is_a_clear_error(two_processes):
    with pytest.raises(SpectgradeError, match="worker process died"):
        list(tasks.map_in_processes(os._exit, [1, 1], "", tasks.silent))


def test_processes_grade_exactly_as_threads_do(model, cohort, tmp_path, request):
    (tmp_path / "empty.nii").touch()
    in_threads = spectgrade.grade(model, [cohort, tmp_path])
    request.getfixturevalue("two_processes")
    assert spectgrade.grade(model, [cohort, tmp_path]) == in_threads
    assert in_threads[-1].status == "refused"


def test_workers_do_not_outlive_a_killed_parent():
    script = (
        "from spectgrade import tasks; tasks._cores = lambda: 2\n"
        "for _ in tasks.map_in_processes(bytes, [10**5] * 400, '', tasks.silent):\n"
        "    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        assert len(parent.children()) >= 2
        parent.kill()
        parent.communicate(timeout=20)  # Returns once no worker holds the pipe.
