import json
import re
import urllib.error
import urllib.request
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.helpers import downloaded_rows

HOSTILE = '=<img src=x onerror="alert(1)">.nii.gz'
expect.set_options(timeout=20_000)


class Reader:
    def __init__(self, page, link, name, blinded):
        self.page = page
        page.goto(link)
        page.get_by_label("Your name").fill(name)
        page.check(f"[name=blinded][value={'yes' if blinded else 'no'}]")
        page.keyboard.press("Enter")
        page.wait_for_selector("#rows tr")
        self.root = page.url.removesuffix("index.html")

    def go(self, address):
        self.page.goto(self.root + address)
        return self.page

    def row(self, name):
        return self.page.locator(
            "#rows tr", has=self.page.get_by_role("link", name=name, exact=True)
        )

    def wait_for_scan(self, name):
        expect(self.page.locator("header b")).to_have_text(name)
        self.page.wait_for_load_state()
        expect(self.page.locator("#verdict")).not_to_be_empty()

    def grade(self, key, name):
        self.page.keyboard.press(key)
        expect(self.page.locator("#verdict")).to_contain_text(f"Saved: {name}")

    def labels(self):
        self.go("index.html")
        return downloaded_rows(self.page)

    def readings(self):
        return [(one["scan"], one["reader"], one["grade"], one["blinded"]) for one in self.labels()]

    def load(self, content):
        self.go("index.html")
        self.page.set_input_files(
            "#table-file", {"name": "t.csv", "mimeType": "", "buffer": content}
        )
        return self.page.wait_for_selector("#loaded").inner_text()


def fetch(address, body=None, **headers):
    """Give the status and the text of an answer from the test's own server."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    headers |= {"Content-Type": "application/json"} if isinstance(body, dict) else {}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(address, data, headers), timeout=60) as answer:
            return answer.status, answer.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def start_sitting(link, name="Reader A", blinded="no"):
    _, page = fetch(link, urlencode({"reader": name, "blinded": blinded}).encode())
    return re.match(r"http://[^/]+", link)[0] + json.loads(
        re.search(r"const ROOT = (.*);", page)[1]
    )


def change(root, kind, stem, **fields):
    row = json.loads(fetch(f"{root}reports/{stem}.json")[1])["row"]
    shown = {"key": row["key"], "number": row["number"], "previous": None}
    return json.loads(fetch(f"{root}{kind}/{stem}", shown | fields)[1])
