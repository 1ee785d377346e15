"""Folders of pages to read, written without grading anything, and ways to read them."""

import csv
from collections import Counter
from dataclasses import replace

from spectgrade.geometry.atlas import striatal_regions
from spectgrade.measurement.scan import Refusal
from spectgrade.reports.scan.report import ScanReport
from spectgrade.reports.scan.web_page import scan_page
from spectgrade.reports.scan.worklist import listing, old_batch, write_worklist
from spectgrade.results.result import Entry, ScanResult
from spectgrade.storage.files import write_bytes

# As in Firefox, where each file:// page has a storage of its own.
STORAGE_PER_PAGE = """for (const name of ["getItem", "setItem", "removeItem"]) {
  const original = Storage.prototype[name];
  Storage.prototype[name] = function (key, value) {
    return original.call(this, location.pathname + key, value);
  };
}"""
FULL_STORAGE = """Storage.prototype.setItem = () => {
  throw new DOMException("full", "QuotaExceededError");
};"""
NO_STORAGE = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("denied", "SecurityError"); },
});"""


def entry(name, grade, scale=("normal", "mild", "moderate", "severe"), **fields):
    result = ScanResult(
        scan=name,
        status="graded",
        grade=grade,
        grade_name=scale[grade],
        grade_low=grade,
        grade_high=grade,
        probabilities=[float(rank == grade) for rank in range(len(scale))],
        p_abnormal=float(grade > 0),
        sbr=dict.fromkeys(striatal_regions(), 1.0),
        scale=scale,
        model="",
        trained_on="",
    )
    return replace(Entry(result, stem=name, digest=name), **fields)


def write_folder(folder, entries, manifest, header=None):
    """With a `header`, each scan also gets a page, without pictures."""
    page, listings = folder / "index.html", list(map(listing, entries))
    statuses = Counter(one.result.status for one in entries)
    write_worklist(page, listings, statuses, old_batch(page, listings, manifest), manifest)
    for one in entries if header else []:
        report = ScanReport(one.result, Refusal(one.result.scan, "", header), manifest)
        write_bytes(folder / one.page, scan_page(report, one))


def listed(page):
    page.wait_for_selector("#worklist")
    return page.locator("#rows .scan > a").all_text_contents()


def choice(page, name):
    return page.get_by_label(f"Your grade for {name}", exact=True)


def open_scan(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    wait_for_scan(page, name)


def wait_for_scan(page, name):
    page.locator("header b").get_by_text(name, exact=True).wait_for()
    page.wait_for_load_state()


def step(page, key, to):
    page.keyboard.press(key)
    wait_for_scan(page, to)


def download(page, button="#download"):
    with page.expect_download() as started:
        page.click(button)
    return started.value.path()


def downloaded_rows(page, button="#download"):
    with download(page, button).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def downloaded_grades(page):
    return {row["scan"]: row["grade"] for row in downloaded_rows(page)}


def load(page, content):
    page.set_input_files("#table-file", {"name": "t.csv", "mimeType": "", "buffer": content})
    page.wait_for_function("() => !document.getElementById('table-file').value")
    return page.inner_text("#loaded")
