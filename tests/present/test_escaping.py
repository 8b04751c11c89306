"""Names from the data stay plain text in every output."""

import re
import zipfile

import polars as pl
import pytest
from support import Y, i

import squarely as sq

NASTY = ["<script>", "$_$", "[/b]", "=1+1"]


@pytest.mark.parametrize(("x", "y"), [NASTY[:2], NASTY[2:], NASTY[:1:-1], NASTY[1::-1]])
def test_names_stay_text_in_every_output(cli, write, tmp_path, x, y):
    path, out = write(f"{x},{y},g\n" + "".join(f"{a},{b},{NASTY[a % 2 * 3]}\n" for a, b in zip(i, Y))), tmp_path
    shown = cli(
        "fit",
        path,
        "--steps",
        "--at",
        1,
        "--plot",
        out / "p.svg",
        "--report",
        out / "r.html",
        "--save",
        out / "f.json",
        "-o",
        out / "t.csv",
    )
    assert f"`{y}` = 2.41667 + 2.38095*`{x}`" in shown.out and f"Here x is {x} and y is {y}." in shown.out
    fit = sq.fit(x, y, data=path)
    for page in (
        (out / "r.html").read_text(),
        (out / "p.svg").read_text(),
        fit._repr_html_(),
        fit.steps().html(),
        fit.steps().markdown(),
        fit.steps().latex(),
    ):
        assert "<script" not in page and (page.startswith("<") or "$_$" not in page)
    assert sq.load(out / "f.json").equation == fit.equation
    assert (
        cli("fit", path, "--by", "g", "-o", out / "g.csv", "--plot", out / "g.png").status
        == cli("fit", path, "--by", "g", "-o", out / "g.xlsx").status
        == 0
    )
    assert not re.search("(?m)(^|,)=", (out / "t.csv").read_text() + (out / "g.csv").read_text())
    assert (
        b"<f>" not in zipfile.ZipFile(out / "g.xlsx").read("xl/worksheets/sheet1.xml")
        and "=1+1" in pl.read_excel(out / "g.xlsx")["g"]
    )


def test_a_name_cannot_drive_the_terminal(cli, write):
    path = write("a\x1b[2Jb,y\n1,2\n2,4\n3,oops\n")
    for run in (
        cli("fit", path, "-x", "nope"),
        cli("fit", write("a\x1b[2Jb,y\n1,2\n2,4\n3,7\n"), "--steps", "--at", 1),
    ):
        assert "\x1b" not in run.out + run.err and r"\x1b[2J" in run.out + run.err


def test_greek_names_become_commands_that_pdflatex_knows():
    fit = sq.fit("λ", "ΔΩ", data={"λ": [1, 2, 4, 6, 8], "ΔΩ": [3, 4, 8, 10, 15]})
    written = fit.summary().latex()
    assert written.isascii() and r"$\Delta $$\Omega $ rises by 1.677 per unit of $\lambda $" in written
