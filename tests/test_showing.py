"""Worked steps, answers, plots, the report, saved fits and filled gaps."""

import gzip
import io
import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import xlsxwriter
from matplotlib import pyplot
from support import EXAMPLES, D, W, Y, Z, close, i, listed, rational_fit

import squarely as sq
from squarely.present import saved

FIXTURES = Path(__file__).parent / "fixtures"
NASTY = ["<script>", "$_$", "[/b]", "=1+1"]


def example(name):
    return sq.fit(data=EXAMPLES / f"{name}.csv")


def words(text):
    return " ".join(str(text).split())


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_steps_match_hand_arithmetic():
    steps = words(example("five").steps())
    for row in (
        "1 1 3 −3.2 −5 16 10.24",
        "2 2 4 −2.2 −4 8.8 4.84",
        "3 4 8 −0.2 0 0 0.04",
        "4 6 10 1.8 2 3.6 3.24",
        "5 8 15 3.8 7 26.6 14.44",
        "sum 21 40 0 0 55 32.8",
    ):
        assert row in steps
    for line in (
        "275/164 ≈ 1.67683",
        "157/164 ≈ 0.957317",
        "5c + 21m = 40",
        "21c + 121m = 223",
        "m = r·sy/sx",
        "(4.2, 8)",
        "291/164",
        "same either way",
    ):
        assert line in steps
    assert all(
        part in words(example("heights").steps()) for part in ("sum 820 285 0 0 46 40", "= 23/20 = 1.15", "−131.6")
    )
    assert "849/518" in str(example("cars").steps()) and "binary" not in str(example("cars").steps())


def test_steps_in_other_forms():
    steps = example("five").steps()
    assert r"\frac{275}{164}" in steps.latex() and steps.latex().isascii()
    assert "| 1 | 1 | 3 | −3.2 | −5 | 16 | 10.24 |" in steps.markdown() and "<td>10.24</td>" in steps.html()


def test_long_steps_are_elided_but_their_sums_are_whole():
    x = np.arange(1, 1001)
    steps = str(sq.fit(x, x % 7).steps())
    assert "⋮" in steps and "Σx² = 333833500" in steps and len(steps.splitlines()) < 100


def test_steps_say_when_binary_values_give_another_line():
    assert "binary" in str(sq.fit([1e14 + 0.1, 1e14 + 0.2, 1e14 + 0.4], [1, 2, 4]).steps())


@pytest.mark.parametrize(
    ("x", "options"),
    [([i], {"intercept": False}), ([i], {"weights": W}), ([i], {"yerr": W}), ([i], {"degree": 2}), ([i, Z], {})],
)
def test_other_linear_fits_show_their_normal_equations(x, options):
    steps = str(sq.fit(x, Y, **options).steps()).replace("−", "-")
    assert "normal equations" in steps
    assert [float(value) for value in re.findall(r"(?m)^ +b\d .*[=≈] (\S+)$", steps)] == close(
        rational_fit(x, Y, **options)[0], 5e-6
    )


@pytest.mark.parametrize(
    ("name", "answer", "slip"),
    [
        ("five", "y = 1.68x + 0.96", "right"),
        ("five", "0.957 + 275/164*x", "right"),
        ("five", "y = 1.7x + 1", "right"),
        ("heights", "weight = 1.15*height − 131.6", "right"),
        ("five", "y = 1.68x + 0.94", "rounded-slope"),
        ("heights", "1.15x + 98.45", "means-swapped"),
        ("five", "y = 0.585x - 0.48", "axes-swapped"),
        ("heights", "y = 1.15x + 131.6", "sign"),
        ("five", "y = -1.68x + 15.04", "slope-sign"),
        ("five", "164y = 275x + 157", "right"),
        ("five", "y - 8 = 1.677(x - 4.2)", "right"),
        ("five", "ŷ ≈ 1,68x + 0,96.", "right"),
        ("five", "m = 1.68, c = 0.94", "rounded-slope"),
        ("five", "-y = 1.68x + 0.96", "slope-sign"),
        ("five", "y = x + 1", None),
        ("five", "y = 0.96x + 1.68", "coefficients-swapped"),
        ("five", "y = 1.700x + 1.000", None),
    ],
)
def test_answers(name, answer, slip):
    marked = example(name).check_answer(answer)
    assert ("right" if marked.correct else marked.slip) == slip


def test_an_answer_has_its_own_sum_of_squares():
    marked = example("five").check_answer("y = 2x")
    assert (marked.rss, marked.least_rss) == (6, 291 / 164) and "238% larger" in words(marked)


def test_the_plot_has_its_parts():
    upper, lower = sq.fit(i, Y, yerr=1).plot(at=[10]).axes
    assert {"fit", "extrapolated", "95% confidence", "95% prediction"} == {
        text.get_text() for text in upper.get_legend().get_texts()
    }
    assert upper.get_title("left").startswith("y = 2.41667 + 2.38095·x\nR² = 0.962") and upper.containers
    assert lower.lines[0].get_ydata().tolist() == close((Y - 29 / 12 - 100 / 42 * i).tolist(), 1e-13)
    assert sq.fit([i, Z], Y).plot().axes[0].get_ylabel() == "observed y"
    assert sq.fit(np.datetime64("2024-02-26") + i, Y).plot().axes[1].xaxis.get_converter() is not None
    assert (
        "downweighted"
        in sq.fit(i, np.where(i == 4, 99, Y), method="robust").plot().axes[0].get_legend_handles_labels()[1]
    )
    figure, (left, right) = pyplot.subplots(1, 2)
    assert sq.fit(i, Y).plot(ax=right) is figure and right.lines and not left.lines and len(figure.axes) == 2


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_many_points_are_drawn_as_a_density(tmp_path, suffix, magic):
    x = np.random.default_rng(0).normal(size=(2, 100_000))
    sq.fit(x[0], x.sum(axis=0)).plot(path := tmp_path / f"fit.{suffix}")
    assert path.read_bytes().startswith(magic) and path.stat().st_size < 500_000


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


def test_a_saved_fit_holds_no_rows_and_keeps_its_intervals(tmp_path):
    x = np.linspace(0, 7, 500)
    fit = sq.fit(x, 100 * np.exp(-x / 2) + np.sin(x * 999), model="decay")
    fit.save(path := tmp_path / "fit.json")
    assert path.stat().st_size < 5000
    assert sq.load(path).conf_int(0.99) == fit.conf_int(0.99)
    for ask in (lambda loaded: loaded.residuals, lambda loaded: loaded.conf_int(0.5)):
        with pytest.raises(sq.DataError, match="rows"):
            ask(sq.load(path))


@pytest.mark.parametrize("name", ["cubic", "decay", "factor"])
def test_version_1_files_still_open(name):
    fit = sq.load(FIXTURES / f"{name}-v1.json")
    point, expected = {
        "cubic": (2022, 19.954545454545455),
        "decay": ("2024-02-28", 100.10161548222795 * np.exp(-2 * 0.50191995881220217)),
        "factor": ({"x": 0, "g": "a"}, rational_fit([i[::2]], Y[::2], weights=W[::2])[0][0]),
    }[name]
    assert (
        fit(point) == close(expected, 1e-12)
        and len(fit.checks()) == 8
        and fit.summary()
        and np.isfinite(listed(fit.conf_int())).all()
    )


def test_version_2_files_still_open():
    fit = sq.load(FIXTURES / "quarters-v2.json")
    assert (fit("2017 Q1"), fit.n_excluded) == (13, 1)
    assert fit.inverse(pint.Quantity(3000, "mV"))["y"][0] == 3


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: text.replace('"n": 8', '"n": 9'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "is newer"),
        (lambda _: "[]", "not a saved fit"),
        (lambda _: "[" * 10**5, "damaged"),
        (lambda _: "\udcff", "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(write, damage, complaint):
    with pytest.raises(sq.DataError, match=complaint):
        sq.load(write(damage((FIXTURES / "cubic-v1.json").read_text()).encode(errors="surrogateescape")))


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("linear", "degrees", [9]),
        ("linear", "shift", [0]),
        ("model", "right", ["system", ["number", 1]]),
        ("linear", "variables", []),
    ],
)
def test_a_crafted_file_is_refused(write, part, key, value):
    document = json.loads((FIXTURES / "cubic-v1.json").read_text())
    document[part][key] = value
    with pytest.raises(sq.DataError, match="damaged"):
        sq.load(write(json.dumps(document | {"sha256": saved.digest(document)})))


@pytest.mark.parametrize(("codec", "name"), [("utf-8-sig", "a.csv"), ("utf-16", "a.txt"), ("cp1252", "a.csv.gz")])
def test_fill_changes_nothing_else(write, tmp_path, codec, name):
    def packed(text):
        return gzip.compress(text.encode(codec)) if name.endswith("gz") else text.encode(codec)

    path = write(
        packed(
            'Größe\r\nid;x;y;note\r\n007;1;3,00;"a;\r\nb"\r\n008;2;5,0\r\n\r\n009;2,5;NA;é\r\n010;3;7;\r\n'
            '011;;;\r\n012;10; ;5" x\r\nTotal;;15;'
        ),
        name,
    )
    table = sq.fill(data=path, out=tmp_path / f"new{name}")
    written = (tmp_path / f"new{name}").read_bytes()
    assert (gzip.decompress(written) if name.endswith("gz") else written) == (
        'Größe\r\nid;x;y;note;filled;pi_low;pi_high;extrapolated\r\n007;1;3,00;"a;\r\nb";false;;;false\r\n'
        "008;2;5,0;;false;;;false\r\n\r\n"
        '009;2,5;6,0;é;true;6,0;6,0;false\r\n010;3;7;;false;;;false\r\n011;;;;false;;;false\r\n012;10;21,0;5" '
        "x;true;21,0;21,0;true\r\nTotal;;15;"
    ).encode(codec)
    assert table["id"].to_list()[:2] == ["007", "008"] and table["y"].to_list() == [3, 5, 6, 7, None, 21]


def test_fill_a_workbook_in_place(write, tmp_path):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        page = book.add_worksheet()
        for k, row in enumerate([["id", "x", "y"], ["007", 1, 3], ["008", 2, None], ["009", 3, 7], ["010", 4, 9]]):
            page.write_row(k + 1, 1, row, book.add_format({"num_format": "0.00"}))
        book.add_worksheet("Other").write_formula(0, 0, "=1+1")
    sq.fill(data=write(out.getvalue(), "in.xlsx"), out=tmp_path / "out.xlsx")
    assert fastexcel.read_excel(tmp_path / "out.xlsx").load_sheet(0).to_polars().row(1) == (
        "008",
        2,
        5,
        True,
        5,
        5,
        False,
    )
    before, after = zipfile.ZipFile(out), zipfile.ZipFile(tmp_path / "out.xlsx")
    assert [name for name in before.namelist() if before.read(name) != after.read(name)] == ["xl/worksheets/sheet1.xml"]


@pytest.mark.parametrize(
    ("suffix", "read"), [("parquet", pl.read_parquet), ("xlsx", pl.read_excel), ("jsonl", pl.read_ndjson)]
)
def test_fill_to_another_format(write, tmp_path, suffix, read):
    sq.fill(data=write("id,x,y\n007,1,3\n008,2,\n009,3,7\n"), out=tmp_path / f"out.{suffix}")
    assert read(tmp_path / f"out.{suffix}").row(1)[:4] == ("008", 2, 5, True)


def test_fill_frames_groups_and_transformed_responses():
    frame = pd.DataFrame(
        {"x": np.tile(i, 2), "y": np.append(Y, D), "g": list("a" * 8 + "b" * 8)}, index=np.arange(16)[::-1]
    )
    frame.iloc[[3, 15], 1] = np.nan
    filled = sq.fill(data=frame, by="g", model="log(y) = a + b*x")
    assert frame.y.isna().sum() == 2 and filled.index.equals(frame.index) and filled.filled.sum() == 2
    expected = sq.fit(i[:7], np.log(D[:7])).predict(7)
    assert filled.iloc[15][["y", "pi_low", "pi_high"]].tolist() == close(
        np.exp(expected.select("fit", "pi_low", "pi_high").row(0)).tolist(), 1e-14
    )
    assert filled.extrapolated.tolist() == [False] * 15 + [True]


def test_an_input_is_never_written_over(write, tmp_path, cli):
    path = write("x,y\n1,2\n2,\n3,7\n4,8\n")
    (tmp_path / "link.csv").symlink_to(path)
    fit = sq.fit(data=path)
    for attempt in (fit.save, fit.report, lambda out: sq.fill(data=path, out=out)):
        with pytest.raises(sq.DataError, match="is an input"):
            attempt(tmp_path / "link.csv")
    assert cli("fill", path, "-o", path).status == cli("fit", path, "--save", path).status == 1
    assert Path(path).read_text() == "x,y\n1,2\n2,\n3,7\n4,8\n" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("x,y\n1,10%\n2,\n3,30%\n4,40%\n", "2,20.0%,true"),
        ('"x"\t"y"\n"1"\t1\t2\n"2"\t2\tNA\n"3"\t3\t6\n"4"\t4\t8\n', '"x"\t"y"\tfilled'),
    ],
)
def test_a_filled_file_reads_back_the_same(write, tmp_path, contents, expected):
    sq.fill(data=(path := write(contents)), out=tmp_path / "out.csv")
    assert expected in (tmp_path / "out.csv").read_text()
    assert sq.fit("x", "y", data=tmp_path / "out.csv").params == sq.fit(data=path).params


def test_converting_a_filled_table_keeps_its_cells(write, tmp_path):
    head = "id,phone,x,y\n"
    paths = [
        write(head + "1.1,+491,1.0,2.00\n1.10,+492,2.0,\n", "a.csv"),
        write(head + "2,+493,3.0,6.00\n3,+494,4,8\n"),
    ]
    table = sq.fill("x", "y", data=paths, out=tmp_path / "out.tsv")
    assert table.row(1)[:4] == ("1.10", "+492", 2, 4)
    assert "1.1\t+491\t1.0\t2.00\tfalse" in (tmp_path / "out.tsv").read_text()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_awkward_columns_survive_writing(tmp_path, suffix):
    index = pd.Index([2**60 + k for k in range(4)], name="id")
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, None, 3, 4], "l": [[1]] * 4}, index)
    sq.fill("x", "y", data=frame, out=(out := tmp_path / f"out.{suffix}"))
    table = sq.fit_groups("x", "y", by=["id", "l"], data=out)
    assert table.select("id", "l").rows() == [(str(k), "[1]") for k in index]


def test_thousands_points_are_not_copied_as_typed(write, tmp_path):
    sq.fill(data=write("x;y\n1;900\n2;1.000\n3;\n4;1.200\n"), decimal=",", out=tmp_path / "out.tsv")
    assert sq.fit("x", "y", data=tmp_path / "out.tsv").slope == 100
