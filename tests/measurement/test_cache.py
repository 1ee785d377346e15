import shutil
from contextlib import contextmanager
from dataclasses import fields, replace

import numpy as np
import pytest

import spectgrade
from spectgrade import SpectgradeError
from spectgrade.alignment.pose import AlignmentOptions
from spectgrade.config import Preprocessing
from spectgrade.measurement import cache
from spectgrade.measurement import cache as loading
from spectgrade.measurement.scan import Refusal, Request
from spectgrade.readers.discovery import find_scans
from spectgrade.running.runner import Runner
from spectgrade.tasks import silent
from tests.dicom_files import write_multiframe
from tests.helpers import TINY, contents, scans_of


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECTGRADE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def measured(folder, monkeypatch):
    """The names of the scans that did not come from the cache."""
    names, load = [], loading.load

    def noting_its_name(request, **options):
        names.append(request.source.name)
        return load(request, **options)

    monkeypatch.setattr(loading, "load", noting_its_name)
    return names


def load(*paths, method=None, **told):
    requests = [Request(file, **told) for file in find_scans(list(paths)).scans]
    return loading.load_all(requests, method or Preprocessing(), Runner(jobs=1), silent)


def test_a_cached_scan_is_the_fresh_one_and_holds_no_identity(measured, folder, left_lesion):
    tags = {"PatientID": "ID-4711", "PatientName": "Secret", "StudyDate": "20260309"}
    path = write_multiframe(folder.parent / "Smith.dcm", left_lesion[0], PatientAge="071Y", **tags)
    (fresh,), (cached,) = load(path), load(path)
    assert measured == ["Smith.dcm"]
    assert (cached.identity.patient_id, cached.age) == ("ID-4711", 71)
    fresh = replace(fresh, header=replace(fresh.header, patient_name="", image="", pixels=""))
    for field in fields(fresh):
        np.testing.assert_equal(getattr(cached, field.name), getattr(fresh, field.name))
    (stored,) = contents(folder).values()
    assert not any(text.encode() in stored for text in [*tags.values(), "2026-03", "Smith"])


def test_the_key_is_the_content_the_method_and_the_version(measured, cohort, tmp_path, monkeypatch):
    first, second = scans_of(cohort, 0)[:2]
    path = shutil.copy(first, tmp_path / "copy.nii.gz")
    (original,), (copy,) = load(first), load(path)
    assert (len(measured), copy.name, copy.sbr) == (1, "copy.nii.gz", original.sbr)
    shutil.copy(second, path)
    assert load(path)[0].sbr != original.sbr
    load(first, method=Preprocessing(regions="fixed"))
    load(first, alignment=replace(AlignmentOptions(), as_given=True))
    load(first, convention="radiological")
    monkeypatch.setattr(cache, "_code_version", lambda: "another")
    load(first)
    assert len(measured) == 6


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit"])
def test_a_damaged_entry_is_measured_again(measured, folder, cohort, damage):
    path = scans_of(cohort, 0)[0]
    (fresh,), (entry,) = load(path), folder.iterdir()
    whole = entry.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    entry.write_bytes({"empty": b"", "cut short": whole[:9000], "one bit": flipped}[damage])
    assert np.array_equal(load(path)[0].crop, fresh.crop)
    load(path)
    assert len(measured) == 2


def test_the_bound_holds_and_spares_other_files(measured, folder, cohort, monkeypatch):
    monkeypatch.setenv("SPECTGRADE_CACHE_MB", "0,3")
    folder.mkdir()
    (folder / "mine.npz").write_bytes(b"mine")
    last = load(cohort / "scans")[-1]
    stored = contents(folder)
    assert stored.pop("mine.npz") == b"mine"
    assert 200_000 < sum(map(len, stored.values())) <= 300_000
    load(last.request.source.path)
    assert len(measured) == 28
    monkeypatch.setenv("SPECTGRADE_CACHE_MB", "lots")
    with pytest.raises(SpectgradeError, match="SPECTGRADE_CACHE_MB must be"):
        load(cohort / "scans")


def test_nothing_is_kept_when_off_unwritable_or_refused(
    measured, folder, cohort, monkeypatch, caplog
):
    path, empty = scans_of(cohort, 0)[0], folder.parent / "empty.nii"
    empty.touch()
    assert isinstance(load(empty)[0], Refusal)
    monkeypatch.chdir(folder.parent)
    for place in ("off", "off", str(empty / "cache")):
        monkeypatch.setenv("SPECTGRADE_CACHE", place)
        assert load(path)[0].sbr
    assert (len(measured), list(folder.parent.iterdir())) == (4, [empty])
    assert caplog.text.count("cannot be written") == 1


@pytest.mark.usefixtures("quick_reports")
def test_a_second_train_aligns_nothing_and_gives_the_same_model(measured, cohort, tmp_path):
    for name in ("first", "second"):
        spectgrade.train(cohort, tmp_path / name, settings=TINY)
    spectgrade.adapt(tmp_path / "first", cohort, tmp_path / "adapted")
    assert len(measured) == 28
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_two_runs_write_one_entry_and_a_flipped_bit_is_a_miss(
    measured, folder, cohort, monkeypatch
):
    path, replacing = scans_of(cohort, 0)[0], cache.replacing

    @contextmanager
    def while_another_run_writes(*arguments):
        monkeypatch.setattr(cache, "replacing", replacing)
        with replacing(*arguments) as stream:
            load(path)
            yield stream

    monkeypatch.setattr(cache, "replacing", while_another_run_writes)
    (fresh,), (entry,) = load(path), folder.iterdir()
    content = entry.read_bytes()
    assert load(path)[0].sbr == fresh.sbr
    assert len(measured) == 2
    for at in (8, 90, len(content) // 2, -40, -1):
        flipped = bytearray(content)
        flipped[at] ^= 1
        entry.write_bytes(flipped)
        assert load(path)[0].sbr == fresh.sbr
    assert len(measured) == 7
