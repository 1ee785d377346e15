"""The worklist and the reading session, driven in headless Chromium."""

from dataclasses import replace

import pytest

import spectgrade
from spectgrade.model.folder import read_manifest
from spectgrade.reports.scan.worklist import listing, write_worklist
from spectgrade.results.result import Entry
from tests.helpers import TINY, read_rows, scans_of
from tests.reports.conftest import HOSTILE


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


@pytest.mark.usefixtures("quick_reports")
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
    assert labels.read_text("utf-8-sig").startswith("scan,grade,patient,site,reader,age,origin\n")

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


def test_a_long_worklist_draws_one_page_of_rows_at_a_time(page, model, cohort, tmp_path):
    (result,) = spectgrade.grade(model, scans_of(cohort, 0)[0])
    names = [f"scan{index}" for index in range(2000)]
    entries = [Entry(replace(result, scan=name), stem=name, digest=name) for name in names]
    listings, manifest = list(map(listing, entries)), read_manifest(model, {})
    write_worklist(tmp_path / "index.html", listings, {"graded": 2000}, None, manifest)
    page.goto((tmp_path / "index.html").as_uri())
    page.get_by_role("button", name="Scan", exact=True).click()
    page.click("#next")
    assert cells(page, "a") == [f"scan{index}" for index in range(100, 200)]


def test_each_sides_ratio_stands_under_its_own_heading(page, batch):
    page.goto((batch[0] / "out/index.html").as_uri())
    (row,) = (one for one in read_rows(batch[0] / "out/grades.csv") if one["scan"] == "lesion.dcm")
    headings = page.locator("thead th").all_inner_texts()
    cells = page.locator("tbody tr", has_text="lesion.dcm").locator("th, td").all_inner_texts()
    shown = dict(zip(headings, cells, strict=True))
    for side in ("left", "right"):
        assert shown[f"Putamen {side[0].upper()}"] == f"{float(row[f'sbr_putamen_{side}']):.2f}"
