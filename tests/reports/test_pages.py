"""The pages, driven in headless Chromium."""

import io
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import spectgrade
from spectgrade.model.manifest import read_manifest
from spectgrade.model.norms import Norms, Trend
from spectgrade.reports.scan_page import write_scan_page
from spectgrade.reports.worklist import Entry, write_worklist
from tests.dicom_files import write_multiframe
from tests.helpers import TINY, read_rows, scans_of

HOSTILE = ("<script>alert(1)<.nii.gz", "=1+1.nii.gz", '<img src=x onerror="alert(1)">.nii.gz')


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    context, trouble = browser.new_context(), []
    page = context.new_page()
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or trouble.append(r))
    yield page
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def batch(model, cohort, left_lesion, tmp_path_factory):
    """Two scans of each grade, the first three under hostile names, a DICOM file and a bad file."""
    folder = tmp_path_factory.mktemp("batch")
    write_multiframe(folder / "scans/lesion.dcm", left_lesion[0], PatientName="Secret^Name")
    names = [*HOSTILE, *(f"plain{index}.nii.gz" for index in range(5))]
    for index, name in enumerate(names):
        shutil.copy(scans_of(cohort, index // 2)[index % 2], folder / "scans" / name)
    (folder / "scans/bad.nii").touch()
    spectgrade.grade(model, folder / "scans", folder / "out", reports=True)
    return folder, {name: index // 2 for index, name in enumerate(names)}


def cells(page, selector):
    return page.locator(f"#rows {selector}").all_text_contents()


def test_the_worklist_sorts_and_filters(page, batch):
    page.goto((batch[0] / "out/index.html").as_uri())
    statuses = cells(page, ".status")
    assert statuses == sorted(statuses, key=["review", "refused", "graded"].index)
    assert set(HOSTILE) < set(cells(page, "a"))
    for descending in (False, True):
        page.get_by_role("button", name="Putamen L").click()
        *values, refused = cells(page, "td:nth-child(7)")
        assert (values, refused) == (sorted(values, key=float, reverse=descending), "")
    page.select_option("#status", "refused")
    assert cells(page, "a") == ["bad.nii"]
    page.select_option("#status", "")
    page.fill("#search", "=1+")
    page.locator("#rows a").click()
    assert "=1+1.nii.gz" in page.inner_text("header")


def test_corrections_survive_a_reload_and_train_a_model(page, batch, tmp_path):
    folder, truth = batch
    page.goto((folder / "out/index.html").as_uri())
    for name, grade in truth.items():
        page.get_by_label(f"Your grade for {name}").select_option(str(grade))
    page.locator("tr", has_text="lesion.dcm").get_by_role("button", name="Confirm").click()
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download 9 labels").click()
    labels = tmp_path / "labels.csv"
    download.value.save_as(labels)
    for table in (labels, folder / "out/grades.csv"):
        assert "'=1+1.nii.gz" in table.read_text(encoding="utf-8")

    spectgrade.train(folder / "scans", tmp_path / "model", labels=labels, settings=TINY)
    trained = read_rows(tmp_path / "model/evaluation/folds.csv")
    graded = {row["scan"]: row["grade"] for row in read_rows(folder / "out/grades.csv")}
    expected = truth | {"lesion.dcm": int(graded["lesion.dcm"])}
    assert {row["scan"].lstrip("'"): int(row["grade"]) for row in trained} == expected
    assert spectgrade.evaluate(folder / "out/grades.csv", labels)["n_scored"] == 9
    for name in ("evaluation/report.html", "model-card.html"):
        page.goto((tmp_path / "model" / name).as_uri())
        assert "trained on simulated scans" in page.inner_text("body")
        assert page.locator("script").count() == 0


def picture(page, selector):
    return np.array(Image.open(io.BytesIO(page.locator(selector).screenshot())).convert("RGB"), int)


def test_a_left_lesion_is_drawn_on_the_side_marked_l(page, batch):
    page.goto((batch[0] / "out/reports/lesion.html").as_uri())
    page.uncheck("#regions")
    marks = {
        text.text_content(): text.bounding_box()["x"] for text in page.locator("#slab text").all()
    }
    assert marks["R"] < marks["L"]
    red, _, blue = np.moveaxis(picture(page, "#slab"), -1, 0)
    hot_on_viewers_left, hot_on_viewers_right = map(np.sum, np.array_split(red - blue > 120, 2, 1))
    assert hot_on_viewers_left > 1.3 * hot_on_viewers_right
    assert "Putamen uptake is lower on the patient's left." in page.inner_text("body")


def test_the_viewer_changes_slice_and_layers(page, batch):
    page.goto((batch[0] / "out/reports/lesion.html").as_uri())
    seen = [picture(page, "#viewer")]
    for act in (
        lambda: page.check("#saliency"),
        lambda: page.uncheck("#regions"),
        lambda: page.fill("#slice", "0"),
    ):
        act()
        seen.append(picture(page, "#viewer"))
        assert not np.array_equal(seen[-1], seen[-2])
    assert page.inner_text("#level") == "-24"


def test_no_patient_name_unless_asked(model, batch, tmp_path):
    assert not any(b"Secret" in path.read_bytes() for path in (batch[0] / "out").rglob("*.*"))
    spectgrade.grade(model, batch[0] / "scans/lesion.dcm", tmp_path, reports=True, show_names=True)
    assert "Secret Name" in (tmp_path / "reports/lesion.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("age", [None, 93.5])
def test_the_fullest_report_prints_on_one_page(page, model, cohort, tmp_path, age):
    path = scans_of(cohort, 1)[0]
    trends = {"posterior_putamen": Trend(intercept=2.5, per_year=-0.01, sd=0.3)}
    norms = Norms(patients=50, any_age=trends, by_age=trends, ages=(50, 90))
    manifest = read_manifest(model).model_copy(update={"norms": norms})
    result = replace(
        spectgrade.grade(model, path)[0],
        status="review",
        reason="A long reason for a review. " * 25,
        grade=1,
        probabilities=[0.7, 0.2, 0.1, 0.0],
        z={"posterior_putamen_left": -2.5},
        age=age,
    )
    scan, evidence = spectgrade.load_scan(path), np.ones((23, 18, 13))
    write_scan_page(tmp_path / "a.html", result, manifest, scan, ("occlusion", evidence))
    page.goto((tmp_path / "a.html").as_uri())
    assert "The most probable grade is normal" in page.inner_text("body")
    assert page.locator("svg.age").is_visible()
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1
    assert (tmp_path / "a.html").stat().st_size < 1e6


def test_a_long_worklist_draws_one_page_of_rows_at_a_time(page, model, cohort, tmp_path):
    (result,) = spectgrade.grade(model, scans_of(cohort, 0)[0])
    entries = [Entry(replace(result, scan=f"scan{index}")) for index in range(2000)]
    stems = {entry.result.scan: entry.result.scan for entry in entries}
    write_worklist(tmp_path / "index.html", entries, stems, read_manifest(model))
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("button", name="Scan", exact=True).click()
    page.click("#next")
    assert cells(page, "a") == [f"scan{index}" for index in range(100, 200)]
