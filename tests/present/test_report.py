"""The HTML report stands alone and can be reproduced."""

import re
import shlex
import shutil

import pytest
from support import EXAMPLES, Y, i

import squarely as sq


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_opens_in_a_browser_and_needs_nothing_else(tmp_path, write):
    from playwright.sync_api import sync_playwright

    path = write("<script>alert(1)</script>,<img src=x>\n" + "".join(f"{x},{y}\n" for x, y in zip(i, Y)))
    sq.fit(1, 2, data=path).report(page_path := tmp_path / "fit.html", at=[9])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 375, "height": 700}
        )
        trouble = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on(
            "request",
            lambda request: request.url.startswith(("data:", page_path.as_uri())) or trouble.append(request.url),
        )
        page.goto(page_path.as_uri())
        shown = page.inner_text("body")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        assert page.evaluate("document.scripts.length + document.documentElement.scrollWidth") == 375
    assert not trouble
    assert all(
        part in shown
        for part in (
            "2.38095*`<script>alert(1)</script>`",
            "Checks",
            "extrapolated",
            "Worked steps",
            "50/21",
            "squarely fit",
        )
    )


def test_the_report_gives_a_command_that_reproduces_it(tmp_path, cli):
    import html

    fit = sq.fit(
        "weight",
        "fuel",
        data=EXAMPLES / "cars.csv",
        model="y = a*x^b + c",
        fixed={"c": 0.5},
        bounds={"b": (0, None)},
        weights="1/x",
    )
    fit.report(tmp_path / "fit.html")
    command = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", (tmp_path / "fit.html").read_text())[1]))
    assert cli(*command[1:], "--json").json["params"] == fit.params
