"""How soon the pages of `view` are ready in Chromium, in a folder of 10,000 rows."""

import shutil
import subprocess
import sys
import time

import node
import numpy as np
import workbench
from playwright.sync_api import Page, sync_playwright

ROWS, REPEATS = 10_000, 15


def seconds(page: Page, action, is_done: str) -> float:
    start = time.perf_counter()
    action()
    page.wait_for_function(is_done)
    return time.perf_counter() - start


def times(page: Page, link: str) -> dict[str, list[float]]:
    page.goto(link)
    page.get_by_label("Your name").fill("Reader A")
    page.check("[name=blinded][value=no]")
    has_rows, press = "document.querySelector('#rows tr')", page.keyboard.press
    opening = [seconds(page, lambda: press("Enter"), has_rows)]
    opening += [seconds(page, page.reload, has_rows) for _ in range(REPEATS - 1)]

    page.get_by_label("Search scans").fill("sim")  # The other rows are copies, with no files.
    page.locator("#rows td.scan a").first.click()
    page.wait_for_selector("#report figure svg")
    stepping = []
    for place in range(2, REPEATS + 2):
        press("0")
        page.get_by_text("Saved: normal").wait_for()
        is_next = f"document.querySelector('#position')?.textContent.startsWith('{place} of')"
        is_drawn = f"{is_next} && document.querySelector('#report figure svg')"
        stepping.append(seconds(page, lambda: press("n"), is_drawn))

    press("a")
    has_followed = "document.querySelector('#panels:not(.behind) #ratios td')"
    page.wait_for_function(has_followed)
    moving = [seconds(page, lambda: press("ArrowUp"), has_followed) for _ in range(REPEATS)]
    return {"the worklist": opening, "the next scan": stepping, "the ratios after a move": moving}


def main() -> None:
    out, scans = node.filled(ROWS - REPEATS), sorted(workbench.test_cohort().glob("scans/*"))
    workbench.timed("grade", "builtin", *scans[1 : REPEATS + 1], "--out", out, "--append")
    command = [sys.executable, "-m", "spectgrade", "view", out, "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                bypass_csp=True
            )
            for name, all_seconds in times(page, server.stdout.readline().split()[-1]).items():
                print(
                    f"{name}: median {np.median(all_seconds):.2f} s, {max(all_seconds):.2f} at most"
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
