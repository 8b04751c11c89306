"""One document in each form."""

import copy
import pickle
import re

import pytest
from support import EXAMPLES, Y, i

import squarely as sq
from squarely.present.blocks import Prose
from squarely.present.document import Document, Section

CARS = EXAMPLES / "cars.csv"


def test_only_the_form_that_is_wanted_is_computed():
    assert Document([Section(lambda: [Prose("a")], pytest.fail, pytest.fail)]).text() == "a"
    assert Document([Section(pytest.fail, lambda: {"a": float("nan")}, pytest.fail)]).render("json") == '{"a": null}'


def test_the_summary_is_still_a_string():
    summary = sq.fit(data=CARS).summary()
    assert isinstance(summary, str) and repr(summary) == summary and summary.startswith("fuel = ")
    for again in (pickle.loads(pickle.dumps(summary)), copy.deepcopy(summary)):
        assert (again, again.latex()) == (summary, summary.latex())


def test_every_form_has_the_same_coefficients():
    fit = sq.fit(data=CARS)
    summary = fit.summary()
    cells = re.split(r"  +", next(line for line in summary.splitlines() if line.startswith("slope")))
    assert f"| {' | '.join(cells)} |" in summary.markdown()
    assert "".join(f"<td>{cell}</td>" for cell in cells) in summary.html()
    assert summary.html() in fit._repr_html_()
    assert f"slope & ${cells[1]}$ & ${cells[2]}$" in summary.latex()


def test_latex_is_ascii_and_sets_numbers_as_mathematics(cli):
    latex = cli("fit", CARS, "--yerr", 0.3, "--derive", "slope", "--inverse", 4, "--format", "latex").out
    assert latex.isascii() and r"\begin{tabular}{lrrrrr}" in latex and r"95\% interval" in latex
    assert r"$\chi^2$" in latex and r"$\pm$" in latex and r"\times 10^{-" in latex and "$-0.363089$" in latex


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("a|b&c", r"| a\|b&amp;c |", r"a\textbar{}b\&c &"),
        ("[1]%", r"| \[1\]% |", r"{}[1]\% &"),
        ("*$_$", r"| \*\$\_\$ |", r"{}*\$\_\$ &"),
        (r"\input{x}", r"| \\input{x} |", r"\textbackslash{}input\{x\} &"),
        ("<script>", "| &lt;script&gt; |", r"\textless{}script\textgreater{} &"),
    ],
)
def test_a_name_stays_text(name, markdown, latex):
    summary = sq.fit([name, "z"], "y", data={name: i, "z": i % 3, "y": Y}).summary()
    rows = [row.replace("`", "") for row in summary.latex().splitlines()]
    assert markdown in summary.markdown().replace("\\`", "") and any(row.startswith(latex) for row in rows)
    assert "<script" not in summary.html() + summary.markdown()


def test_a_name_cannot_open_a_list():
    assert "\n1\\. y rises" in sq.fit("x", "1. y", data={"x": i, "1. y": Y}).summary().markdown()


@pytest.mark.parametrize("form", ["markdown", "latex", "html"])
def test_the_command_prints_the_summary_in_the_form_asked_for(cli, form):
    assert cli("fit", CARS, "--no-check", "--format", form).out == getattr(sq.fit(data=CARS).summary(), form)() + "\n"


def test_the_format_covers_every_section(cli, write):
    path = write("x,y,g\n" + "".join(f"{k},{(k - 9) ** 2 + k * 7 % 5},{k % 2}\n" for k in range(30)))
    shown = cli("fit", path, "-x", "x", "-y", "y", "--at", 3, "--steps", "--calibration", "--format", "markdown").out
    assert re.findall(r"(?m)^## (.*)", shown) == ["Checks", "Worked steps", "Predictions", "Standards"]
    assert "Remedy: --degree 2" in shown
    assert "| g | n | intercept |" in cli("fit", path, "--by", "g", "--format", "markdown").out
    assert r"\begin{tabular}" in cli("fit", path, "-x", "x", "-y", "y", "--window", 5, "--format", "latex").out


@pytest.mark.parametrize(
    ("flags", "status"), [(["pdf"], 2), (["latex", "--json"], 1), (["latex", "--steps-format", "latex"], 1)]
)
def test_a_format_that_cannot_be_met_is_refused(cli, flags, status):
    run = cli("fit", CARS, "--format", *flags)
    assert (run.status, run.out) == (status, "") and "--format" in run.err
