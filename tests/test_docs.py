"""The examples in the README and the manual run, and print what the pages say."""

import doctest
import re
import shlex

import pytest
from support import EXAMPLES, ROOT

import squarely as sq
from squarely.models.named import CURVES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, cli, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for kind, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if kind == "pycon":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
            names = test.globs
        for command, shown in (
            re.findall(r"(?m)^(?:\$ )?squarely (.*)\n((?:[^$].*\n|\n)*)", block) if kind in ("sh", "console") else ()
        ):
            run = cli(*shlex.split(command))
            assert run.status == 0, run.err
            assert kind == "sh" or doctest.OutputChecker().check_output(
                shown, run.out, doctest.ELLIPSIS | doctest.DONT_ACCEPT_BLANKLINE
            ), run.out
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text(encoding="utf-8").partition("## Documentation")[2]
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_reference_is_complete():
    python, models = ((ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in ("python", "models"))
    assert all(f"`{member}" in python for member in dir(sq.Fit) if not member.startswith("_"))
    assert all(f"| `{name}` | `{curve.equation}` |" in models for name, curve in CURVES.items())
