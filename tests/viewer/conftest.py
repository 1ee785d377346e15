"""A results folder, `view` on it in a thread, and readers in headless Chromium."""

import queue
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import spectgrade
from tests.dicom_files import write_multiframe
from tests.helpers import scans_of, write_rows
from tests.viewer.readers import HOSTILE, Reader


@pytest.fixture(scope="session")
def graded(cohort, left_lesion, tmp_path_factory):
    """a to d have the grades 0 to 3, and a and d are one patient's."""
    folder = tmp_path_factory.mktemp("graded")
    write_multiframe(folder / "scans/lesion.dcm", left_lesion[0], PatientName="Secret^Name")
    for grade, name in enumerate("abcd"):
        shutil.copy(scans_of(cohort, grade)[0], folder / f"scans/{name}.nii.gz")
    shutil.copy(scans_of(cohort, 0)[1], folder / "scans" / HOSTILE)
    (folder / "scans/bad.nii").touch()
    rows = [{"scan": name, "patient": "P", "age": age} for name, age in (("a", 60), ("d", 63))]
    table = write_rows(folder / "details.csv", rows)
    options = {"reports": True, "pdf": True, "dicom": True, "metadata": table}
    spectgrade.grade("builtin", folder / "scans", folder / "out", **options)
    return folder


@pytest.fixture
def out(graded, tmp_path):
    """A copy, whose scans are still the session's."""
    return shutil.copytree(graded / "out", tmp_path / "out")


@pytest.fixture
def view():
    """Starts a server on a folder, and gives its link."""
    stop, links, servers = threading.Event(), queue.Queue(), []

    def start(folder):
        options = {"browser": False, "on_ready": links.put, "stop": stop}
        servers.append(pool.submit(spectgrade.view, folder, **options))
        servers[-1].add_done_callback(lambda ended: links.put(ended.exception()))
        if isinstance(link := links.get(timeout=60), Exception):
            raise link
        return link

    with ThreadPoolExecutor() as pool:
        yield start
        stop.set()
    for server in servers:
        server.result()


@pytest.fixture
def link(view, out):
    return view(out)


@pytest.fixture
def sit(browser):
    """Opens a tab for a reader. All share one browser, and ask nothing of any other host."""
    context, trouble = browser.new_context(), []
    context.set_default_timeout(20_000)
    context.on("weberror", lambda error: trouble.append(error.error))
    local = ("http://127.0.0.1:", "data:")
    context.on("request", lambda one: one.url.startswith(local) or trouble.append(one.url))
    yield lambda link, name="Reader A", blinded=False: Reader(
        context.new_page(), link, name, blinded
    )
    context.close()
    assert trouble == []
