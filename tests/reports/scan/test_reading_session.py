"""A reader's way through a batch, from disk and over HTTP, in headless Chromium."""

import json
import shutil
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

import spectgrade
from spectgrade.model.model import Model
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint
from tests.helpers import scans_of, write_rows
from tests.reports import reading
from tests.reports.conftest import HOSTILE
from tests.reports.reading import (
    choice,
    downloaded_grades,
    downloaded_rows,
    entry,
    listed,
    load,
    open_scan,
    step,
    write_folder,
)

BOTH_WAYS = pytest.mark.parametrize("address", ["file", "http"], indirect=True)
GRADES = {"a": 2, "b": 0, "c": 3, "d": 1, "e": 1}


class QuietHandler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def address(request, tmp_path):
    """Of the worklist in tmp_path."""
    if getattr(request, "param", "file") == "file":
        yield (tmp_path / "index.html").as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/index.html"
        server.shutdown()


@pytest.fixture
def page(browser):
    """Unlike the other tests' page, it may use loopback, and ask before it is left."""
    context, trouble = browser.new_context(), []
    context.set_default_timeout(10_000)
    context.on("console", lambda message: trouble.append(message.text))
    context.on("weberror", lambda error: trouble.append(error.error))
    yield context.new_page()
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def manifest():
    return Model.load("builtin").manifest


@pytest.fixture(scope="module")
def header(cohort):
    return spectgrade.load_scan(scans_of(cohort, 0)[0]).header


@pytest.fixture
def five(tmp_path, manifest, header):
    entries = [entry(name, grade) for name, grade in GRADES.items()]
    write_folder(tmp_path, entries, manifest, header)
    return entries


@pytest.fixture(scope="module")
def visits(cohort, tmp_path_factory):
    """Two visits of one patient and a scan of another, with a table that says so."""
    folder = tmp_path_factory.mktemp("visits")
    (folder / "scans").mkdir()
    rows = []
    for name, grade, patient, age in (("x1", 0, "P", 60), ("x2", 3, "P", 62), ("y", 2, "Q", 70)):
        shutil.copy(scans_of(cohort, grade)[0], folder / f"scans/{name}.nii.gz")
        rows.append({"scan": f"{name}.nii.gz", "patient": patient, "age": age})
    return folder / "scans", write_rows(folder / "ages.csv", rows)


def grade_with_reports(scans, out, **options):
    spectgrade.grade("builtin", scans, out, reports=True, saliency="grad-cam", **options)


def asks_before_back(page):
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => history.back())")
    return asked == ["beforeunload"]


@BOTH_WAYS
def test_sort_filters_and_place_survive_a_visit(page, address, tmp_path, manifest, header):
    entries = [entry(f"s{index}", index % 2) for index in range(500)]
    write_folder(tmp_path, entries[101:102], manifest, header)
    write_folder(tmp_path, entries, manifest)
    page.goto(address)
    page.fill("#search", "s")
    page.select_option("#grade", "1")
    page.select_option("#status", "unread")
    page.get_by_role("button", name="Scan", exact=True).dblclick()
    page.click("#next")
    page.get_by_role("link", name="s101").evaluate(
        """link => link.scrollIntoView({block: "center"})"""
    )
    before = (listed(page), page.evaluate("scrollY"))
    assert before[0][0] == "s299"
    for come_back in (page.go_back, page.get_by_role("link", name="Worklist").first.click):
        open_scan(page, "s101")
        assert page.inner_text("#position") == "200 of 250"
        come_back()
        assert (listed(page), page.evaluate("scrollY")) == before
        chosen = [page.input_value(f"#{name}") for name in ("search", "grade", "status")]
        assert chosen == ["s", "1", "unread"]


@BOTH_WAYS
def test_keys_grade_and_step_in_the_chosen_order(page, address, five):
    page.goto(address)
    page.fill("#reader", "Dr A")
    page.get_by_role("button", name="Grade").click()
    open_scan(page, "b")
    page.keyboard.press("3")
    assert page.inner_text("#verdict") == "Read by Dr A: severe, not the model's normal"
    step(page, "n", to="d")
    page.keyboard.press("c")
    step(page, "p", to="b")
    page.keyboard.press("c")
    assert page.get_attribute("#grades [aria-pressed=true]", "value") == "severe"
    for name in "deac":
        step(page, "n", to=name)
    page.get_by_role("button", name="normal").click()
    page.keyboard.press("n")
    assert listed(page) == list("cdeab")
    assert "last scan" in page.inner_text("#message")
    page.select_option("#grade", "3")
    assert listed(page) == ["b"]
    rows = [(row["scan"], row["grade"], row["reader"]) for row in downloaded_rows(page)]
    assert rows == [("b", "severe", "Dr A"), ("c", "normal", "Dr A"), ("d", "mild", "Dr A")]


def test_stepping_through_the_unread_skips_none(page, address, five):
    page.goto(address)
    choice(page, "c").select_option("0")
    page.select_option("#status", "unread")
    open_scan(page, "a")
    for name in "bde":
        page.keyboard.press("1")
        step(page, "n", to=name)
    assert page.inner_text("#position") == "4 of 4"
    step(page, "p", to="d")
    page.keyboard.press("u")
    page.keyboard.press("w")
    assert listed(page) == ["d", "e"]


def test_next_page_of_the_unread_skips_none(page, address, tmp_path, manifest):
    write_folder(tmp_path, [entry(f"s{index}", 0) for index in range(250)], manifest)
    page.goto(address)
    page.select_option("#status", "unread")
    for index in (0, 50, 99):
        choice(page, f"s{index}").select_option("0")
    page.click("#next")
    assert listed(page) == [f"s{index}" for index in range(100, 200)]
    choice(page, "s100").select_option("1")
    page.reload()
    assert listed(page) == [f"s{index}" for index in range(101, 201)]


@BOTH_WAYS
def test_every_tab_and_back_show_the_same_readings(page, address, five):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(address)
    open_scan(page, "a")
    page.keyboard.press("0")
    expect(choice(other, "a")).to_have_value("0")
    choice(other, "a").select_option("3")
    choice(other, "b").select_option("1")
    expect(page.locator("#verdict")).to_contain_text("severe")
    page.go_back()
    assert downloaded_grades(page) == {"a": "severe", "b": "mild"}
    choice(page, "a").select_option("")
    page.go_forward()
    expect(page.locator("#verdict")).to_have_text("Not yet read.")


def test_a_stale_page_does_not_overwrite_a_correction(page, address, five):
    """A tab gets no event for its own writes, so those stand in for one that has not arrived."""
    page.goto(address)
    page.evaluate("key => setReading(key, 'severe', 'scan')", five[0].key)
    page.get_by_role("button", name="Confirm").first.click()
    assert "changed elsewhere" in page.inner_text("#message")
    assert choice(page, "a").input_value() == "3"
    open_scan(page, "b")
    page.evaluate("key => setReading(key, 'mild', 'scan')", five[1].key)
    page.keyboard.press("c")
    assert "Your reading: mild" in page.inner_text("#verdict")
    page.evaluate("key => setReading(key, 'severe', 'scan')", five[1].key)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    assert "Your reading: severe" in page.inner_text("#verdict")


def test_readings_survive_regrading_and_appending(page, address, tmp_path, visits):
    first, second, third = sorted(visits[0].iterdir())
    grade_with_reports(first, tmp_path)
    page.goto(address)
    choice(page, first.name).select_option("2")
    for scans, how in (([first, second], "overwrite"), ([third], "append")):
        grade_with_reports(scans, tmp_path, **{how: True})
        page.reload()
        assert scans[-1].name in listed(page)
        assert downloaded_grades(page) == {first.name: "moderate"}


def test_no_reading_goes_to_a_namesake_or_another_scale(page, address, tmp_path, manifest, five):
    page.goto(address)
    for name, rank in (("a", "1"), ("b", "1"), ("c", "0")):
        choice(page, name).select_option(rank)
    scale = ("abnormal", "doubtful", "normal")
    entries = [entry("a", 0, scale, digest="other"), entry("b", 0, scale), entry("c", 0, scale)]
    write_folder(tmp_path, entries, manifest.model_copy(update={"scale": scale}))
    page.reload()
    assert downloaded_grades(page) == {"c": "normal"}
    assert page.inner_text("#rows").count("mild, on another scale") == 1


def test_readings_of_the_first_release_are_taken_over(page, address, tmp_path, manifest):
    pictures = {name: f"data:,{name}" for name in "abc"}
    batch = fingerprint([list(pair) for pair in pictures.items()])
    rows = [{"scan": name, "thumbnail": picture} for name, picture in pictures.items()]
    old = json.dumps({"batch": batch, "scale": manifest.scale, "rows": rows})
    (tmp_path / "index.html").write_text(f'<script id="data" type="text/json">{old}</script>')
    page.goto(address)
    page.evaluate('name => localStorage[name] = \'[["a",3],["b",1]]\'', f"spectgrade-{batch}")

    def open_folder(folder, pictures, **fields):
        entries = [entry(name, 0, thumbnail=one, **fields) for name, one in pictures.items()]
        write_folder(folder, entries, manifest)
        page.goto("about:blank")
        page.goto((folder / "index.html").as_uri())

    open_folder(tmp_path / "namesakes", dict.fromkeys("abc", "data:,other"), digest="")
    assert page.inner_text("#download") == "Download 0 labels"
    open_folder(tmp_path / "same", pictures, digest="same")
    assert downloaded_grades(page) == {"a": "severe", "b": "mild"}
    choice(page, "a").select_option("")
    page.reload()
    assert downloaded_grades(page) == {"b": "mild"}

    appended = pictures | {"b": "data:,changed", "d": "data:,d"}
    open_folder(tmp_path, appended, digest="")
    choice(page, "c").select_option("2")
    open_folder(tmp_path, appended, digest="regraded")
    assert downloaded_grades(page) == {"a": "severe", "c": "moderate"}
    assert [row["scan"] for row in downloaded_rows(page, "#download-unproven")] == ["b"]


def test_a_page_with_its_own_storage_carries_its_readings_back(page, address, five):
    page.context.add_init_script(reading.STORAGE_PER_PAGE)
    page.goto(address)
    page.check("#blinded")
    page.fill("#reader", "Dr A")
    open_scan(page, "a")
    assert page.locator("h1").is_hidden()
    page.keyboard.press("0")
    assert page.is_visible("#apart")
    assert asks_before_back(page)
    step(page, "n", to="b")
    other = page.context.new_page()
    other.goto(address)
    choice(other, "b").select_option("3")
    # One tab's write takes a moment to reach another.
    page.wait_for_function("() => Object.values(localStorage).join().includes('severe')")
    page.keyboard.press("1")
    page.keyboard.press("n")
    expect(page.locator("#message")).to_contain_text("The reading of b was changed here")
    rows = [(row["scan"], row["grade"], row["reader"]) for row in downloaded_rows(page)]
    assert rows == [("a", "normal", "Dr A"), ("b", "severe", "Dr A")]
    open_scan(page, "b")
    assert "severe" in page.inner_text("#verdict")
    assert page.is_hidden("#apart")


def test_a_reading_left_behind_in_a_pages_storage_is_fetched_later(page, address, five):
    page.context.add_init_script(reading.STORAGE_PER_PAGE)
    own_address = address.replace("index.html", five[0].page)
    page.goto(own_address)
    page.keyboard.press("0")
    page.goto(address)
    page.goto(own_address)
    assert page.is_visible("#apart")
    page.keyboard.press("w")
    assert downloaded_grades(page) == {"a": "normal"}


@BOTH_WAYS
@pytest.mark.parametrize("fault", [reading.FULL_STORAGE, reading.NO_STORAGE], ids=["full", "none"])
def test_a_failure_to_store_stays_in_view_until_the_download(page, address, five, fault):
    page.context.add_init_script(fault)
    page.set_viewport_size({"width": 768, "height": 300})
    page.goto(address)
    page.check("#blinded")
    choice(page, "e").select_option("2")
    expect(page.locator("#unsaved")).to_be_in_viewport()
    open_scan(page, "a")
    page.keyboard.press("0")
    step(page, "n", to="b")
    assert page.is_visible("#unsaved")
    assert page.locator("h1").is_hidden()
    assert asks_before_back(page)
    page.keyboard.press("w")
    expect(page.locator("#download")).to_have_text("Download 2 labels")
    assert page.is_visible("#unsaved")
    assert downloaded_grades(page) == {"a": "normal", "e": "moderate"}
    assert page.is_hidden("#unsaved")
    choice(page, "b").select_option("1")
    assert page.is_visible("#unsaved")


def test_blinded_pages_show_no_answer_before_the_readers(page, address, tmp_path, visits):
    grade_with_reports(visits[0], tmp_path, ages=visits[1])
    page.goto(address)
    page.get_by_role("button", name="Putamen L").click()
    page.select_option("#status", "graded")
    assert listed(page)[-1] == "x1.nii.gz"
    page.check("#blinded")
    assert listed(page) == ["x1.nii.gz", "x2.nii.gz", "y.nii.gz"]
    answers = page.locator("#rows td:not(.scan, .reading)").all_text_contents()
    assert set(answers) == {"", "blinded"}
    assert page.locator("#rows button, #rows .graded, #rows .review").count() == 0
    assert page.locator("th button:enabled").all_text_contents() == ["Scan"]
    assert "to review" not in page.inner_text("body")
    page.select_option("#grade", "0")
    assert listed(page) == []
    page.select_option("#grade", "")

    page.add_init_script("""new MutationObserver(() => {
      window.leaked ||= document.querySelector("h1")?.checkVisibility();
    }).observe(document, {childList: true, subtree: true})""")
    open_scan(page, "x1.nii.gz")
    page.keyboard.press("c")
    assert page.inner_text("#verdict") == "Not yet read."
    assert page.evaluate("window.leaked") is False
    assert page.locator(".answer:visible").count() == 0
    page.keyboard.press("1")
    assert "The model's grade is normal" in page.inner_text("body")

    page.get_by_role("link", name="This patient's scans").click()
    expect(page.locator("#readings td")).to_have_text(["mild", "not read"])
    assert page.evaluate("window.leaked") is False
    for answer in ("severe", "fall", "Putamen", "review"):
        assert answer not in page.inner_text("body")
    open_scan(page, "x2.nii.gz")
    assert page.locator("h1").is_hidden()
    page.keyboard.press("3")
    page.keyboard.press("w")
    expect(page.locator("#rows .grade b")).to_have_text(["mild", "severe"])
    assert page.get_by_role("link", name="All scans of").count() == 2
    page.get_by_role("link", name="All scans of P").first.click()
    expect(page.locator("h1")).to_contain_text("Binding has fallen", use_inner_text=True)
    assert page.locator("h1").is_visible()


def test_measured_scans_can_be_read_and_refused_ones_cannot(page, address, tmp_path, visits):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/bad.nii").touch()
    scans = [tmp_path / "scans/bad.nii", visits[0] / "x1.nii.gz"]
    spectgrade.measure(scans, tmp_path, reports=True)
    page.goto(address)
    assert page.locator("#rows select").count() == 1
    open_scan(page, "bad.nii")
    page.keyboard.press("1")
    step(page, "n", to="x1.nii.gz")
    names = page.locator("#grades button").evaluate_all("all => all.map(one => one.value)")
    assert tuple(names) == Scale().names
    assert page.get_by_role("button", name="Confirm").count() == 0
    page.keyboard.press("2")
    page.keyboard.press("w")
    assert downloaded_grades(page) == {"x1.nii.gz": "moderate"}
    assert page.get_by_role("button", name="Confirm").count() == 0
    assert "the scan was refused" in load(page, b"scan,grade\nbad.nii,mild\n")


def test_a_downloaded_table_loads_again(page, address, tmp_path, manifest):
    names = [*HOSTILE, 'a "b", c;\nd', "'=é"]
    entries = [entry(name, 0, patient="@p", site="-s") for name in names]
    write_folder(tmp_path, entries, manifest)
    page.goto(address)
    page.fill("#reader", "=cmd")
    for select in page.locator("#rows select").all():
        select.select_option("2")
    table, rows = reading.download(page).read_bytes(), downloaded_rows(page)
    assert {(row["patient"], row["site"], row["reader"]) for row in rows} == {
        ("'@p", "'-s", "'=cmd")
    }
    from_excel = table.decode("utf-8-sig").replace('","', '";"').split("\n", 1)[1]
    from_excel = "Scan;Grade;patient;site;reader;age;origin\r\n" + from_excel
    for content in (table, *map(from_excel.encode, ("utf-8-sig", "cp1252", "utf-16"))):
        page.evaluate("localStorage.clear()")
        assert "Loaded 5 readings; 0 already here; 0 rows" in load(page, content)
        assert downloaded_rows(page) == rows


def test_loading_reports_what_it_cannot_use_and_replaces_nothing(page, address, tmp_path, manifest):
    write_folder(tmp_path, [entry(name, 0, patient="007") for name in "abcde"], manifest)
    page.goto(address)
    choice(page, "a").select_option("1")
    lines = "scan;grade;patient a;severe; b;MILD;7 c;awful; d;mild;8 e;mild; e;normal; <b>;mild;"
    report = load(page, lines.replace(" ", "\r\n").encode())
    assert "Loaded 1 reading; 0 already here; 6 rows not used." in report
    assert page.locator("#loaded li").all_text_contents() == [
        "Row 2, a: the table says severe, and the reading here, mild, is kept.",
        'Row 4, c: "awful" is not one of normal, mild, moderate, severe.',
        "Row 5, d: the scan here is another patient's.",
        "Row 6, e: its rows disagree.",
        "Row 7, e: its rows disagree.",
        "Row 8, <b>: no scan here has this name.",
    ]
    assert downloaded_grades(page) == {"a": "mild", "b": "mild"}
    page.get_by_role("button", name="Replace 1 reading").click()
    assert downloaded_grades(page) == {"a": "severe", "b": "mild"}
    for content in (b"", b"PK\x03\x04\xff\x00"):
        assert "Nothing was loaded" in load(page, content)


def test_the_download_feeds_adapt(page, address, tmp_path, manifest, cohort):
    names = [path.relative_to(cohort).as_posix() for path in scans_of(cohort, 0)]
    entries = [entry(name, 0, patient=f"P{at}", site="south") for at, name in enumerate(names)]
    write_folder(tmp_path, entries, manifest)
    page.goto(address)
    page.locator("#rows button").evaluate_all("all => all.forEach(button => button.click())")
    labels = shutil.copy(reading.download(page), tmp_path / "labels.csv")
    summary = spectgrade.adapt("builtin", cohort, tmp_path / "ours", labels=labels, site="south")
    assert summary["n_per_class"] == [12, 0, 0, 0]


def test_names_are_legible_on_a_tablet(page, address, tmp_path, manifest):
    wide = entry("sub-0006_ses-baseline_datscan.nii.gz", 2, thumbnail="data:,")
    result = replace(wide.result, grade_low=0, status="review")
    write_folder(tmp_path, [replace(wide, result=result)], manifest)
    page.set_viewport_size({"width": 768, "height": 1024})
    page.goto(address)
    assert page.locator("#rows .scan").bounding_box()["width"] >= 170
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
