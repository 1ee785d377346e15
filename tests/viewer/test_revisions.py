"""Alignment by hand, and conclusions."""

import json
import re
import shutil
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect
from scipy import ndimage

import spectgrade
from spectgrade.alignment.pose import about_striatum
from spectgrade.output_folder import OutputFolder
from spectgrade.viewer import by_hand
from tests.helpers import mni_coordinates, read_rows, scans_of
from tests.pacs.programs import (
    Pacs,
    call,
    errors_in,
    free_port,
    items_of,
    store,
    wait_until,
    waiting_in,
)
from tests.viewer.readers import change, fetch, start_sitting


def row_of(out, name):
    return next(row for row in read_rows(out / "grades.csv") if row["scan"] == name)


def append(graded, out):
    spectgrade.grade("builtin", graded / "scans", out, append=True, metadata=graded / "details.csv")


def nudge_of(page):
    return [float(page.input_value(f"#nudge-{at}")) for at in range(6)]


def test_a_move_is_measured_saved_and_lasts(link, sit, graded, out):
    before, reader = row_of(out, "a.nii.gz"), sit(link)
    reader.go("reports/a.html")
    reader.grade("0", "normal")
    page = reader.go("align/a.html")
    putamen = page.locator("#ratios tbody tr").nth(1).locator("td").first
    expect(putamen).to_have_text(f"{float(before['sbr_putamen_right']):.2f}")
    page.keyboard.press("Shift+ArrowUp")
    box = page.locator("#pictures svg").nth(1).bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 90)
    page.mouse.down()
    page.mouse.move(box["x"] + 50, box["y"] + 90 - 3 * box["height"] / 91)
    page.mouse.up()
    page.select_option("#colour-map", "grey")
    assert nudge_of(page) == pytest.approx([0, 5, 6, 0, 0, 0], abs=0.4)
    expect(page.locator(".behind")).to_have_count(0)
    followed = putamen.inner_text()
    page.click("#save")
    reader.wait_for_scan("a.nii.gz")
    assert "Reader A changed its alignment" in page.inner_text("#report")
    assert "read it again" in page.inner_text("#verdict")
    moved = row_of(out, "a.nii.gz")
    assert f"{float(moved['sbr_putamen_right']):.2f}" == followed
    assert moved["sbr_putamen_right"] != before["sbr_putamen_right"]
    append(graded, out)
    assert row_of(out, "a.nii.gz") == moved
    page = reader.go("align/a.html")
    page.keyboard.press("r")
    page.keyboard.press("s")
    reader.wait_for_scan("a.nii.gz")
    assert row_of(out, "a.nii.gz") == before


def test_each_key_moves_the_picture_the_way_that_it_points(link, sit):
    page, places = sit(link).go("align/a.html"), mni_coordinates()
    for number, plane in enumerate(by_hand._PLANES, 1):
        view = type(plane)("", plane.axis, -60, 60)

        def spot(point, view=view):
            blob = np.exp(-((places - np.reshape(point, (3, 1, 1, 1))) ** 2).sum(axis=0) / 50)
            row, column = ndimage.center_of_mass(view.picture(blob))
            return np.array([column, -row])

        for key in ("ArrowRight", "ArrowUp", "E"):
            for pressed in ("r", str(number), f"Shift+{key}"):
                page.keyboard.press(pressed)
            matrix = about_striatum(nudge_of(page)[:3], nudge_of(page)[3:])
            start = np.array([30.0, 30, 30, 1])
            (x, y), (right, up) = (
                spot(start[:3]) - spot((0, 6, 3)),
                spot((matrix @ start)[:3]) - spot(start[:3]),
            )
            assert {"ArrowRight": right, "ArrowUp": up, "E": y * right - x * up}[key] > 1
    page.keyboard.press("r")


def test_a_scan_refused_for_its_alignment_is_rescued(view, cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("spectgrade.measurement.quality._ADULT_SIZE", 2)
    (refused,) = spectgrade.grade("builtin", scans_of(cohort, 0)[0], out := tmp_path / "out")
    assert refused.status == "refused"
    root, stem = start_sitting(view(out)), refused.scan.partition(".")[0]
    preview = json.loads(fetch(f"{root}preview/{stem}", {"nudge": [], "levels": [4, 6, 24]})[1])
    assert (len(preview["pictures"]), preview["ratios"]) == (3, [])
    assert "refused" in change(root, "align", stem, nudge=[170, 0, 0, 0, 0, 0])["error"]
    assert change(root, "align", stem, nudge=[1, 0, 0, 0, 0, 0])["row"]["status"] == "review"
    (again,) = spectgrade.grade("builtin", scans_of(cohort, 0)[0], out, append=True)
    assert "placed_by_hand" in again.flags
    assert "Reader A set its alignment by hand" in again.notes


def test_a_conclusion_reaches_every_report_and_lapses_with_the_result(link, sit, graded, out):
    reader, words = sit(link), "Left <b>loss</b> & no more. " * 40
    page = reader.go("reports/lesion.html")
    page.keyboard.press("f")
    page.keyboard.insert_text(words)
    page.fill("[name=findings]", "My own findings.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".readers-words")).to_contain_text("Left <b>loss</b> & no more.")
    (out / "pdf/lesion.pdf").unlink()
    append(graded, out)
    assert "Read and finalised by Reader A" in (out / "reports/lesion.html").read_text("utf-8")
    report = pydicom.dcmread(out / "dicom/lesion.numbers.dcm")
    assert items_of(report)["reader"]["CONCLUSION"] == words.strip()
    assert "research use only" in items_of(report)["result"]["NOTICE"]
    assert report.PredecessorDocumentsSequence
    assert errors_in(out / "dicom/lesion.numbers.dcm") == []
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", out / "pdf/lesion.pdf", "-"], text=True)
        assert (
            text.index("My own findings.")
            < text.index("the software's result")
            < text.index("research")
        )
    assert (
        "finalised elsewhere"
        in change(reader.root, "conclusion", "lesion", findings="", conclusion="x")["conflict"]
    )
    change(reader.root, "align", "lesion", nudge=[1, 0, 0, 0, 0, 0])
    assert "reader" not in items_of(pydicom.dcmread(out / "dicom/lesion.numbers.dcm"))
    reader.go("index.html")
    assert "read it again" in reader.row("lesion.dcm").inner_text()
    assert (
        "has changed since this page"
        in change(reader.root, "align", "lesion", nudge=[], number=0)["conflict"]
    )


def test_a_running_node_sends_a_move_on(view, graded, tmp_path):
    pacs, stop, port = Pacs(tmp_path / "pacs"), threading.Event(), free_port()
    options = {"allow": ["CAMERA"], "port": port, "send": pacs.address, "stop": stop}
    pacs.start()
    with ThreadPoolExecutor() as pool:
        node = pool.submit(spectgrade.serve, "builtin", tmp_path / "out", **options)
        try:
            wait_until(lambda: call("echoscu", port).returncode == 0)
            store(port, graded / "scans/lesion.dcm")
            wait_until(lambda: len(list(pacs.folder.iterdir())) == 3)
            (row,) = read_rows(tmp_path / "out/grades.csv")
            change(start_sitting(view(tmp_path / "out")), "align", row["scan"], nudge=[2] + [0] * 5)
            wait_until(
                lambda: len(list(pacs.folder.iterdir())) == 6 and not waiting_in(tmp_path / "out")
            )
        finally:
            stop.set()
    node.result()
    pacs.stop()
    first, second = pacs.versions()
    assert "Reader A changed its alignment" in items_of(second)["result"]["REPLACES"]
    assert first.SOPInstanceUID in str(second.PredecessorDocumentsSequence[0])


def test_readings_never_wait_for_a_batch_and_a_move_says_so(link, out, monkeypatch):
    monkeypatch.setattr("spectgrade.viewer.folder._SECONDS_TO_WAIT", 0)
    root = start_sitting(link)
    with OutputFolder(out, "grade", [], append=True):
        assert change(root, "reading", "a", grade="mild")["row"]["reading"]["grade"] == "mild"
        assert "Try again after it" in change(root, "align", "a", nudge=[1] * 6)["error"]


def test_another_scan_under_the_same_name_is_never_taken_for_it(view, cohort, tmp_path):
    scan = shutil.copy(scans_of(cohort, 0)[0], tmp_path / "a.nii.gz")
    spectgrade.measure(scan, tmp_path / "out", reports=True)
    shutil.copy(scans_of(cohort, 3)[0], scan)
    root = start_sitting(view(tmp_path / "out"))
    assert "moved, changed or removed" in change(root, "align", "a", nudge=[1] * 6)["error"]
    assert change(root, "reading", "a", grade="normal")["conflict"] is None


def test_a_released_folder_opens_for_reading(view, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release/format-2/stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("node", "results", "measures"):
        table = next((tmp_path / name).glob("*.csv"))
        before, root = table.read_bytes(), start_sitting(view(tmp_path / name), blinded="yes")
        stem = re.search(r'"status": null, "stem": "(.*?)"', fetch(f"{root}index.html")[1])[1]
        assert (
            "Binding ratio</th>" not in json.loads(fetch(f"{root}reports/{stem}.json")[1])["report"]
        )
        change(root, "reading", stem, grade="mild")
        assert "Binding ratio</th>" in json.loads(fetch(f"{root}reports/{stem}.json")[1])["report"]
        assert "--append" in change(root, "align", stem, nudge=[1] * 6)["error"]
        assert table.read_bytes() == before


def test_a_scheduled_call_undoes_no_readers_work(view, cohort, tmp_path):
    scan, out = scans_of(cohort, 0)[0], tmp_path / "out"
    stem = scan.name.partition(".")[0]
    (nudges := tmp_path / "nudges.csv").write_text(f"scan,x\n{scan.name},8\n")
    spectgrade.measure(scan, out, nudges=nudges, reports=True, show_names=True)
    root = start_sitting(view(out))
    change(root, "align", stem, nudge=[1, 0, 0, 0, 0, 0])
    change(root, "conclusion", stem, findings="", conclusion="My words")
    moved = row_of_measures(out)
    spectgrade.measure(scan, out, nudges=nudges, append=True)
    assert row_of_measures(out) == moved
    assert "My words" in (out / f"reports/{stem}.html").read_text("utf-8")

    nudges.write_text(f"scan,x\n{scan.name},6\n")
    spectgrade.measure(scan, out, nudges=nudges, append=True)
    assert row_of_measures(out) != moved
    state = json.loads(fetch(f"{root}reports/{stem}.json")[1])
    assert (state["conclusion"], state["lastWords"]) == (None, "My words")
    spectgrade.measure(scan, out, overwrite=True)
    assert read_rows(next(out.glob("conclusions-*.csv")))[0]["conclusion"] == "My words"


def row_of_measures(out):
    return read_rows(out / "measures.csv")[0]
