"""What release 0.1.0 offered and stored. The files beside this one were written by it."""

import inspect
import json
import shutil
from pathlib import Path

import pytest
import typer.main

import spectgrade
from spectgrade.cli.app import app
from tests.helpers import TINY, read_rows

HERE = Path(__file__).parent
SURFACE = {
    kind: {name: words.split() for name, words in entries.items()}
    for kind, entries in json.loads((HERE / "surface.json").read_text()).items()
}


def is_number(cell):
    return cell.lstrip("-").replace(".", "").isdigit()


def assert_same_grades(path):
    rows = {row["scan"]: row for row in read_rows(path)}
    for released in read_rows(HERE / "grades.csv"):
        row = rows.pop(released["scan"])
        assert list(row)[: len(released)] == list(released)
        # An optimiser's last step may differ between processors.
        tolerance = 1e-2 if released["alignment"] == "automatic" else 1e-4
        for column, cell in released.items():
            if is_number(cell):
                assert float(row[column]) == pytest.approx(float(cell), tolerance, tolerance)
            else:
                assert row[column] == cell
    assert not rows


def test_a_format_1_model_takes_scan_files_to_the_same_grades(tmp_path):
    model = shutil.copytree(HERE / "format-1", tmp_path / "model")
    spectgrade.grade(model, HERE / "scans", tmp_path / "out")
    assert_same_grades(tmp_path / "out/grades.csv")
    assert (model / "model.json").read_bytes() == (HERE / "format-1/model.json").read_bytes()


def spelled(parameter):
    """As in surface.json: * marks a keyword, and = a default."""
    name = f"*{parameter.name}" if parameter.kind == parameter.KEYWORD_ONLY else parameter.name
    if parameter.default is parameter.empty:
        return name
    default = "" if callable(parameter.default) else repr(parameter.default)
    return f"{name}={default.replace(' ', '')}"


@pytest.mark.parametrize("name", SURFACE["python"])
def test_names_keep_their_arguments(name):
    public, released = getattr(spectgrade, name), SURFACE["python"][name]
    today = [spelled(parameter) for parameter in inspect.signature(public).parameters.values()]
    positional = [word for word in released if not word.startswith("*")]
    assert today[: len(positional)] == positional
    assert set(released) <= set(today)
    assert all("=" in word for word in set(today) - set(released))
    assert set(SURFACE["members"].get(name, ())) <= set(dir(public))


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_commands_keep_their_flags(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(SURFACE["flags"][command]) <= {flag for one in parameters for flag in one.opts}


@pytest.mark.usefixtures("quick_reports")
def test_returns_keep_their_keys_and_tables_their_columns(cohort, tmp_path):
    spectgrade.simulate(tmp_path / "simulate", scans=1)
    two_folds = TINY | {"comparison.folds": 2}
    returns = {
        "train": spectgrade.train(cohort, tmp_path / "train", settings=TINY),
        "check": spectgrade.check(cohort)[0],
        "resample": spectgrade.resample(cohort, tmp_path / "resample"),
        "compare": spectgrade.compare(cohort, tmp_path / "compare", settings=two_folds, jobs=1),
        "latent": spectgrade.latent(tmp_path / "train", cohort, out=tmp_path / "latent"),
        "ordinal_metrics": spectgrade.ordinal_metrics([0, 1], [0, 1], n_grades=2),
    }
    for name, keys in SURFACE["keys"].items():
        assert type(returns[name]) is dict
        assert set(keys) <= set(returns[name])
    for table, columns in SURFACE["columns"].items():
        headings = (tmp_path / table).read_text(encoding="utf-8").partition("\n")[0].split(",")
        assert headings[: len(columns)] == columns
