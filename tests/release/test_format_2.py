"""What release 0.2.0 offered, stored and gave. It wrote the files in `format-2/`."""

import inspect
import json
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

import pytest
import typer.main

import spectgrade
from spectgrade.cli.app import app
from tests.helpers import TINY, contents, read_rows
from tests.pacs.programs import Pacs, wait_until
from tests.release.released_scans import FIRST, SCANS, moments, write_scans
from tests.release.test_release import is_number, spelled

HERE = Path(__file__).with_name("format-2")
SURFACE = {
    kind: {name: words.split() for name, words in entries.items()}
    for kind, entries in json.loads((HERE / "surface.json").read_text()).items()
}
BUILTIN_1 = "1b3a996b20208225"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("released") / "scans")


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    return tmp_path / "stored"


def assert_same_row(row, released):
    assert list(row)[: len(released)] == list(released)
    for column, cell in released.items():
        if is_number(cell):
            # An optimiser's last step may differ between processors.
            assert float(row[column]) == pytest.approx(float(cell), 1e-2, 1e-2), column
        elif column in ("reason", "notes"):  # Their words may improve.
            assert bool(row[column]) == bool(cell), column
        else:
            assert row[column] == cell


def assert_same_table(path, name):
    rows = {row["scan"]: row for row in read_rows(path)}
    for released in read_rows(HERE / name):
        assert_same_row(rows.pop(released["scan"]), released)
    assert not rows


@pytest.mark.parametrize("name", ["trained", "adapted"])
def test_a_stored_model_gives_the_same_results(name, stored, scans, tmp_path):
    before = contents(stored / name)
    spectgrade.grade(stored / name, scans, tmp_path / "out")
    assert_same_table(tmp_path / "out/grades.csv", f"{name}.csv")
    assert contents(stored / name) == before


def test_builtin_1_is_the_released_bundled_model(scans, tmp_path):
    spectgrade.grade("builtin-1", scans, tmp_path / "out")
    assert_same_table(tmp_path / "out/grades.csv", "builtin.csv")


def test_a_results_folder_goes_on_with_its_bundled_model(stored, scans, caplog):
    earlier = read_rows(stored / "results/grades.csv")
    assert [row["scan"] for row in earlier] == list(FIRST)
    spectgrade.grade("builtin", scans, stored / "results", append=True)
    assert_same_table(stored / "results/grades.csv", "builtin.csv")
    rows = read_rows(stored / "results/grades.csv")
    assert all(any(one.items() <= row.items() for row in rows) for one in earlier)
    assert "To move to the newest" in caplog.text


def test_a_folder_of_measures_goes_on_with_its_method(stored, scans, caplog):
    for some in (scans / "slab.nii", scans):
        spectgrade.measure(some, stored / "measures", append=True)
    assert_same_table(stored / "measures/measures.csv", "measures.csv")
    assert "To move to the newest" in caplog.text


def test_a_node_finishes_what_its_spool_holds(stored, tmp_path):
    """P1's results were delivered, P2's wait for the PACS, and P3's scan is not graded yet."""
    node, pacs, stop = stored / "node", Pacs(tmp_path / "pacs"), threading.Event()
    pacs.start()
    options = {"allow": ["CAMERA"], "port": 0, "send": pacs.address, "stop": stop}
    with ThreadPoolExecutor() as pool:
        serving = pool.submit(spectgrade.serve, "builtin", node, **options)
        try:
            wait_until(lambda: serving.done() or len(list(pacs.folder.iterdir())) >= 6)
        finally:
            stop.set()
    pacs.stop()
    serving.result()
    assert sorted(one.PatientID for one in pacs.objects()) == ["P2"] * 3 + ["P3"] * 3
    (released,) = (row for row in read_rows(HERE / "builtin.csv") if row["scan"] == "native.dcm")
    rows = read_rows(node / "grades.csv")
    assert [row["model"] for row in rows] == [BUILTIN_1] * 3
    for row in rows:
        assert_same_row(row, released | {"scan": row["scan"]})


@pytest.mark.parametrize("space", ["in MNI space", "native"])
def test_a_released_seed_gives_the_same_scans(space, tmp_path):
    released = json.loads((HERE / "seed-7.json").read_text())[space]
    options = {"scans": [1, 0, 0, 1], "seed": 7, "native": space == "native"}
    folder = spectgrade.simulate(tmp_path, **options, ellipsoids=True)
    lines = (folder / "labels.csv").read_text(encoding="utf-8").splitlines()
    assert all(map(str.startswith, lines, released["labels"]))
    for path, expected in zip(sorted(folder.glob("scans/*")), released["moments"], strict=True):
        assert moments(path) == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("name", SURFACE["python"])
def test_names_keep_their_arguments(name):
    parameters = inspect.signature(attrgetter(name)(spectgrade)).parameters
    today, released = list(map(spelled, parameters.values())), SURFACE["python"][name]
    positional = [word for word in released if not word.startswith("*")]
    assert today[: len(positional)] == positional
    assert set(released) <= set(today)
    assert all("=" in word for word in set(today) - set(released))


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_commands_keep_their_flags(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(SURFACE["flags"][command]) <= {flag for one in parameters for flag in one.opts}


def test_records_keep_their_attributes():
    model, scan = spectgrade.Model.load("builtin"), spectgrade.load_scan(SCANS / "native.dcm")
    records = {"Model": model, "Scan": scan, "ScanResult": model.grade(scan)}
    for name, record in (records | {"identity": scan.identity}).items():
        assert set(SURFACE["attributes"][name]) <= set(dir(record))


@pytest.mark.usefixtures("quick_reports")
def test_returns_keep_their_keys_and_tables_their_columns(cohort, tmp_path):
    returns = {
        "train": spectgrade.train(cohort, tmp_path / "train", settings=TINY),
        "adapt": spectgrade.adapt("builtin", cohort, tmp_path / "adapt"),
    }
    for name, keys in SURFACE["keys"].items():
        assert set(keys) <= set(returns[name])
    for table, columns in SURFACE["columns"].items():
        path = cohort / "labels.csv" if table.startswith("simulate") else tmp_path / table
        headings = path.read_text(encoding="utf-8").partition("\n")[0].split(",")
        assert headings[: len(columns)] == columns
