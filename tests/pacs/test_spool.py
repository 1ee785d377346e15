"""When a series counts as complete."""

import pytest

from spectgrade.pacs.spool import PATIENCE_SECONDS, QUIET_SECONDS, Instance, Spool
from tests.dicom_files import item


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("spectgrade.pacs.spool.time", clock := Clock())
    return clock


def send(spool, *numbers, ends="cleanly", **header):
    for number in numbers:
        spool.add(Instance.of(item(Modality="NM", **header), str(number)), b"pixels", "sender")
    if ends:
        spool.sender_left("sender", cleanly=ends == "cleanly")


def seconds_until_ready(spool, clock):
    start = clock.now
    while not spool.next_ready():
        clock.now += 0.5
    return clock.now - start


@pytest.mark.parametrize(
    ("how", "seconds"),
    [
        ({"NumberOfFrames": 60, "ends": None}, 0),
        ({}, QUIET_SECONDS),
        ({"NumberOfSlices": 2, "ends": None}, QUIET_SECONDS),
        ({"NumberOfSlices": 3}, PATIENCE_SECONDS),
        ({"ends": None}, PATIENCE_SECONDS),
        ({"ends": "aborted"}, PATIENCE_SECONDS),
    ],
)
def test_the_wait_depends_on_what_is_known(tmp_path, clock, how, seconds):
    send(spool := Spool(tmp_path), 1, 2, **how)
    assert seconds_until_ready(spool, clock) == seconds


def test_a_slice_that_arrives_during_grading_is_not_lost(tmp_path, clock):
    send(spool := Spool(tmp_path), 1, 2)
    clock.now += 2 * QUIET_SECONDS
    ready = spool.next_ready()
    send(spool, 3)
    assert spool.has_grown(ready)
    spool.finish(ready)
    assert seconds_until_ready(spool, clock) == PATIENCE_SECONDS
    assert seconds_until_ready(Spool(tmp_path), clock) == PATIENCE_SECONDS


def test_a_late_slice_joins_its_finished_series(tmp_path, clock):
    send(spool := Spool(tmp_path), 1, 2)
    seconds_until_ready(spool, clock)
    spool.finish(spool.next_ready())
    assert not list(tmp_path.glob("waiting/*"))
    send(spool, 3)
    seconds_until_ready(spool, clock)
    assert len(list(spool.next_ready().folder.iterdir())) == 3


def test_no_received_value_becomes_a_path():
    instance = Instance.of(item(PatientID="../x"), "../../y")
    assert set(instance.series.removeprefix("scan-") + instance.name[:-4]) <= set(
        "0123456789abcdef"
    )
