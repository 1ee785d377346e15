"""The static worklist and follow-up, driven in headless Chromium."""

import json
from dataclasses import replace

import pytest

import spectgrade
from spectgrade.model.folder import read_manifest
from spectgrade.reports.scan.worklist import listing, old_batch, write_worklist
from spectgrade.results.result import Entry
from spectgrade.results.version import Version
from spectgrade.storage.files import fingerprint
from tests.helpers import downloaded_rows, read_rows, scans_of, write_rows
from tests.reports.conftest import HOSTILE


def cells(page, selector):
    return page.locator(f"#rows {selector}").all_text_contents()


def write_index(folder, entries, manifest):
    page, listings = folder / "index.html", [listing(entry, Version()) for entry in entries]
    write_worklist(page, listings, old_batch(page, listings, manifest), manifest)
    return page.as_uri()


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


def test_readings_that_a_browser_holds_can_still_be_saved(page, model, cohort, tmp_path):
    manifest, (result,) = read_manifest(model, {}), spectgrade.grade(model, scans_of(cohort, 0)[0])
    pictures = {name: f"data:,{name}" for name in "abc"}
    batch = fingerprint([list(pair) for pair in pictures.items()])
    rows = [{"scan": name, "thumbnail": picture} for name, picture in pictures.items()]
    old = json.dumps({"batch": batch, "scale": manifest.scale, "rows": rows})
    (tmp_path / "index.html").write_text(f'<script id="data" type="text/json">{old}</script>')
    entries = [
        Entry(replace(result, scan=name), thumbnail=picture, digest=name)
        for name, picture in (pictures | {"b": "data:,changed"}).items()
    ]
    held = {
        f"spectgrade-{batch}": [["a", 3], ["b", 1]],
        f"spectgrade.reading.{entries[2].key}": {"grade": "mild", "reader": "=A", "time": 1e12},
    }
    page.goto(write_index(tmp_path, entries, manifest))
    assert not page.is_visible("#held")
    for name, content in held.items():
        page.evaluate("([name, text]) => localStorage[name] = text", [name, json.dumps(content)])
    page.reload()
    saved = [(row["scan"], row["grade"], row["reader"]) for row in downloaded_rows(page)]
    assert saved == [("a", "severe", ""), ("c", "mild", "'=A")]
    assert [row["scan"] for row in downloaded_rows(page, "#download-unproven")] == ["b"]
    assert page.evaluate("Object.keys(localStorage).length") == 2


def test_a_scan_of_another_tracer_has_no_grade_and_no_advice_to_adapt(page, real_data, tmp_path):
    scan = real_data / "not-dat/perfusion_spect_mni.nii.gz"
    (result,) = spectgrade.grade("builtin", scan, tmp_path, reports=True)
    page.goto((tmp_path / "index.html").as_uri())
    assert cells(page, ".grade") == cells(page, ".abnormal") == [""]
    assert result.status != "graded"
    assert "adapt" not in result.reason


@pytest.mark.parametrize("site", ["North", "South"])
def test_a_follow_up_judges_only_within_one_camera(page, cohort, tmp_path, site):
    scans = [scans_of(cohort, 0)[0], scans_of(cohort, 3)[0]]
    rows = [
        {"scan": scan.name, "patient": "P", "age": age, "site": own}
        for scan, age, own in zip(scans, (61, 64), ("North", site), strict=True)
    ]
    table = write_rows(tmp_path / "details.csv", rows)
    spectgrade.grade("builtin", scans, tmp_path / "out", reports=True, metadata=table)
    page.goto(next((tmp_path / "out/patients").iterdir()).as_uri())
    text = " ".join(page.inner_text("body").split())
    assert ("yes, a fall" in text) == (site == "North") == ("cannot be judged" not in text)
    assert all(words in text for words in ("binding ratios", "The model's grade", "Age 61 64"))


def test_a_long_worklist_draws_one_page_of_rows_at_a_time(page, model, cohort, tmp_path):
    (result,) = spectgrade.grade(model, scans_of(cohort, 0)[0])
    names = [f"scan{index}" for index in range(2000)]
    entries = [Entry(replace(result, scan=name), stem=name, digest=name) for name in names]
    write_index(tmp_path, entries, read_manifest(model, {}))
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
