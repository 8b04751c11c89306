"""Time the app in headless Chromium, from a change to the painted plot.

python benchmarks/app.py [ROWS ...]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

REPEATS = 3
PAUSE = 400  # ms between changes, as a person would leave
# Click an element, and wait for the page that answers and for the frame after its plot is filled.
TIMED_CLICK = """selector => new Promise(resolve => {
    const began = performance.now()
    const painted = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)))
    document.getElementById("page").addEventListener("drawn", painted, {once: true})
    document.querySelector(selector).click()
})"""
CHANGES = {
    "leave a row out": ["[data-row='3']"] * 2,
    "another model": ["#usual .tile:nth-child(2)", "#usual .tile:nth-child(1)"],
    "log axis": ["#scales button:first-child"] * 2,
    "zoom": ["[aria-label='Zoom in']", "[aria-label='Show everything']"],
}


def timings(page, selectors):
    """Time each click, from a state that no worker has seen."""
    times = []
    for k in range(REPEATS):
        for selector in selectors:
            page.evaluate(TIMED_CLICK, f"[data-row='{4 + k}']")
            page.wait_for_selector("#page[aria-busy=false]")
            page.wait_for_timeout(PAUSE)
            times.append(page.evaluate(TIMED_CLICK, selector))
            page.wait_for_selector("#page[aria-busy=false]")
    return times


def measure(browser, rows, folder):
    random = np.random.default_rng(rows)
    x = random.uniform(1, 100, rows)
    pl.DataFrame({"x": x, "y": 3 + 2 * x + random.normal(0, 9, rows)}).write_csv(path := Path(folder, "line.csv"))
    command = [sys.executable, "-m", "squarely", "app", "--no-browser", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        page.goto(server.stdout.readline())
        page.wait_for_selector("#page[aria-busy=false]")
        for name, selectors in CHANGES.items():
            times = timings(page, selectors)
            print(f"{rows:>9,} rows  {name:<16} median {statistics.median(times):5.0f} ms, most {max(times):5.0f} ms")
        server.terminate()


if __name__ == "__main__":
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for rows in map(int, sys.argv[1:] or [20, 10_000, 1_000_000]):
            measure(browser, rows, folder)
