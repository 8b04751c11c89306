"""The app as its command starts it, and tabs of headless Chromium that tolerate no error and no outside request."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from squarely.app.examples import FIRST

DESKTOP = {"width": 1440, "height": 1000}
PATIENCE = 60_000  # ms, so that a busy machine fails nothing


def _as_in_a_terminal():
    """Lead a group, and heed Ctrl-C even if the tests were started in the background."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def _running(folder, *arguments):
    """Yield the process of `squarely app`, whose temporary files go in a folder."""
    command = [sys.executable, "-m", "squarely", "app", "--no-browser", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment, text=True, preexec_fn=_as_in_a_terminal, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def running():
    return _running


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with _running(tmp_path_factory.mktemp("app")) as process:
        yield process.stdout.readline().strip()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_context(viewport=DESKTOP)


class Tab:
    """Each action waits until the page has caught up with it."""

    def __init__(self, page, address):
        self.page, self.faults = page, []
        page.set_default_timeout(PATIENCE)
        own = (address, f"blob:{address.rsplit('/', 2)[0]}/", "data:")
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or self.faults.append(request.url))
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("#page[aria-busy=false]")

    def text(self, selector):
        return " ".join(self.page.locator(selector).inner_text().split())

    def click(self, selector):
        self.page.locator(selector).first.click()
        self.settle()

    def reveal(self, name):
        """Return a control, with any fold that holds it open."""
        control = self.page.locator(f'[name="{name}"]')
        control.evaluate("each => { while (each = each.parentElement.closest('details')) each.open = true }")
        return control

    def set(self, name, value):
        control = self.reveal(name)
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("each => each.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(value)
        self.settle()

    def view(self, name):
        self.click(f"label:has([name=view][value={name}])")

    def example(self, name):
        self.page.select_option("#example", name)
        self.settle()

    def paste(self, text):
        self.page.click("#paste")
        self.page.fill("#pasted", text)
        self.click("#use-pasted")

    def open(self, path):
        self.page.set_input_files("#file", path)
        self.settle()

    def source(self, name):
        """Return the columns of numbers that the plot is drawing."""
        return self.page.evaluate(
            """name => Object.fromEntries(Object.entries(Bokeh.documents[0].get_model_by_name(name).data)
                .map(([key, column]) => [key, Array.from(column, each => each.length ? Array.from(each) : each)]))""",
            name,
        )

    def pixel(self, x, y):
        """Return the place in the window at which a point is drawn."""
        self.page.locator("#plot").scroll_into_view_if_needed()
        return self.page.evaluate(
            """([x, y]) => {
                const view = Bokeh.index.get_one(Bokeh.documents[0].get_model_by_name("upper"))
                const {left, top} = view.el.getBoundingClientRect()
                return [left + view.frame.x_scale.compute(x), top + view.frame.y_scale.compute(y)]
            }""",
            [x, y],
        )

    def drag(self, start, end):
        mouse = self.page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=3)
        mouse.up()

    def download(self, name, folder):
        with self.page.expect_download() as offered:
            self.page.click(f'[data-export="{name}"]')
        offered.value.save_as(path := folder / offered.value.suggested_filename)
        return path


@pytest.fixture(scope="module")
def first_tab(address, browser):
    return Tab(browser.new_page(), address)


@pytest.fixture
def tab(first_tab):
    """A tab is slow to open, so the tests share one, and each begins on the example that the app opens with."""
    first_tab.page.set_viewport_size(DESKTOP)
    if first_tab.page.is_enabled("#undo"):
        first_tab.example(FIRST)
    yield first_tab
    faults, first_tab.faults = first_tab.faults, []
    assert faults == []


@pytest.fixture
def second_tab(address, browser):
    with browser.new_page() as page:
        yield (tab := Tab(page, address))
    assert tab.faults == []
