"""A sheet gives what its CSV export would, in whichever format it is saved; and filling one loses nothing."""

import datetime as dt
import io
import re
import zipfile

import openpyxl
import polars as pl
import pytest
import xlsxwriter
import xlwt
from support import Y, close, csv_rows, i, offered, refusal

import squarely as sq

SLOPE = 100 / 42


def xlsx(edit, **options):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, options) as book:
        page = book.add_worksheet("Data")
        page.write_row(0, 0, ["x", "y"]), page.write_column(1, 0, i), page.write_column(1, 1, Y)
        edit(page, lambda code: book.add_format({"num_format": code}), book)
    return out.getvalue()


def with_sheet_xml(contents, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(contents)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if "worksheets/sheet" in name else old.read(name))
    return out.getvalue()


SPELLINGS = {
    "plain": lambda xml: xml,
    "prefixed": lambda xml: re.sub(r"<(/?)(?=[a-z])", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "unnumbered": lambda xml: re.sub(r' r="\w+"', "", xml),
}


@pytest.fixture(params=SPELLINGS)
def book(request, write):
    """Write a workbook in each of the ways that programs spell its XML."""
    return lambda edit, **options: write(with_sheet_xml(xlsx(edit, **options), SPELLINGS[request.param]), "a.xlsx")


def ods(rows):
    """Write rows of cells, each a number or its own attributes and text."""
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )

    def cell(value):
        usual = f'office:value-type="{"string" if isinstance(value, str) else "float"}"'
        own, text = (
            value
            if isinstance(value, tuple)
            else (usual + f' office:value="{value}"' * (not isinstance(value, str)), value)
        )
        return f"<table:table-cell {own}>{f'<text:p>{text}</text:p>' if text != '' else ''}</table:table-cell>"

    body = "".join(f"<table:table-row {own}>{''.join(map(cell, cells))}</table:table-row>" for own, cells in rows)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Data">{body}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return out.getvalue()


def ods_rows(xs=i, ys=Y):
    return [("", ["x", "y"]), *(("", [x, y]) for x, y in zip(xs, ys))]


def xls(edit):
    out, book = io.BytesIO(), xlwt.Workbook()
    page = book.add_sheet("Data", cell_overwrite_ok=True)
    for k, row in enumerate([("x", "y"), *zip(i.tolist(), Y.tolist())]):
        page.write(k, 0, row[0]), page.write(k, 1, row[1])
    edit(page, lambda code: xlwt.easyxf(num_format_str=code))
    book.save(out)
    return out.getvalue()


def test_hidden_rows_are_refused_with_both_choices(book, write):
    rows = ods_rows()
    rows[3] = ('table:visibility="filter"', rows[3][1])
    for path in (
        book(lambda page, *_: page.set_row(3, None, None, {"hidden": True})),
        write(xls(lambda page, _: setattr(page.row(3), "hidden", True)), "a.xls"),
        write(ods(rows), "a.ods"),
    ):
        assert offered(data=path) == ["--exclude 4", "--lines 2:9"]
        assert (sq.fit(data=path, exclude=[4]).n, sq.fit(data=path, lines="2:9").slope) == (7, SLOPE)


def test_a_hidden_sheet_is_never_the_default(write):
    def hide(page, _, book):
        other = book.add_worksheet("Notes")
        other.write(0, 0, "See the data"), other.activate(), page.hide()

    path = write(xlsx(hide), "a.xlsx")
    assert "--sheet Data" in offered(data=path) and sq.fit(data=path, sheet="Data").slope == SLOPE


def test_the_names_that_are_asked_for_pick_the_sheet(write):
    def add(_, __, book):
        other = book.add_worksheet("Second")
        other.write_row(0, 0, ["u", "v"]), other.write_column(1, 0, i), other.write_column(1, 1, -Y)

    assert sq.fit("u", "v", data=write(xlsx(add), "a.xlsx")).slope == -SLOPE


def test_percentages_are_read_as_they_are_shown(book, write):
    for path in (
        write("x,y\n" + csv_rows(i, [f"{y}%" for y in Y])),
        book(lambda page, form, _: page.write_column(1, 1, Y / 100, form("0.0%"))),
        write(xls(lambda page, form: [page.write(k + 1, 1, y / 100, form("0%")) for k, y in enumerate(Y)]), "a.xls"),
        write(ods(ods_rows(ys=[(f'office:value-type="percentage" office:value="{y / 100}"', y) for y in Y])), "a.ods"),
    ):
        fit = sq.fit(data=path)
        assert fit.slope == SLOPE and "`y` read without its % sign" in fit.notes[-1]


@pytest.mark.parametrize(("first", "code"), [(24, "[h]:mm"), (9, "hh:mm")])
@pytest.mark.parametrize("from_1904", [False, True])
def test_times_are_those_of_the_export(book, write, first, code, from_1904):
    hours = first + i
    for path in (
        write("x,y\n" + csv_rows([f"{hour}:00" for hour in hours], Y)),
        book(lambda page, form, _: page.write_column(1, 0, hours / 24, form(code)), date_1904=from_1904),
        write(xls(lambda page, form: [page.write(k + 1, 0, h / 24, form(code)) for k, h in enumerate(hours)]), "a.xls"),
        write(
            ods(ods_rows([(f'office:value-type="time" office:time-value="PT{h:02}H00M00S"', h) for h in hours])),
            "a.ods",
        ),
    ):
        fit = sq.fit(data=path, per="hour")
        assert (fit.slope, fit(f"{first}:00"), fit.notes[0]) == (SLOPE, close(2.4166666666666667), "x is in hours.")


def test_an_error_is_refused_in_every_format(book, write):
    failed = ('table:formula="of:=1/0" office:value-type="string" office:string-value=""', "#DIV/0!")
    for path in (
        book(lambda page, *_: page.write_formula(4, 1, "=1/0", None, "#DIV/0!")),
        write(xls(lambda page, _: page.row(4).set_cell_error(1, "#DIV/0!")), "a.xls"),
        write(ods(ods_rows(ys=[*Y[:3], failed, *Y[4:]])), "a.ods"),
    ):
        assert "`y` in row 5 is '#DIV/0!'" in refusal(data=path).cause


def test_a_formula_that_was_never_calculated_is_refused(book, write):
    for path in (
        book(lambda page, *_: page.write_formula(4, 1, "=A5*3")),
        write(ods(ods_rows(ys=[*Y[:3], ('table:formula="of:=[.A5]*3"', ""), *Y[4:]])), "a.ods"),
    ):
        assert "row 5 is '=(a formula with no saved value)'" in refusal(data=path).cause
    assert sq.fit(data=book(lambda page, *_: page.write_formula(4, 1, "=A5*3", None, 9))).slope == SLOPE


def test_merged_cells_repeat_in_every_format(book, write):
    def merge(page, form, _):
        page.merge_range(1, 0, 2, 0, 0, form("0")), page.write(1, 0, 0)

    rows = ods_rows([('office:value-type="float" office:value="0" table:number-rows-spanned="2"', 0), ("", ""), *i[2:]])
    paths = [
        book(merge),
        write(xls(lambda page, _: page.write_merge(1, 2, 0, 0, 0)), "a.xls"),
        write(ods(rows), "a.ods"),
    ]
    assert [sq.fit(data=path).slope for path in paths] == [sq.fit([0, 0, *i[2:]], Y).slope] * 3


def test_filling_clears_only_the_results_that_it_outdates(book, tmp_path):
    def formulas(page, form, book):
        page.write_blank(4, 1, None, form("0.0")), page.write(0, 2, "twice")
        for k, y in enumerate(Y, 1):
            page.write_formula(k, 2, f"=2*B{k + 1}", None, 0 if k == 4 else 2 * y)
        other = book.add_worksheet("Report")
        other.write_formula(0, 0, "=A2+1", None, 155), other.write_formula(1, 0, "=SUM(Data!C2:C9)", None, 154)
        other.write_formula(2, 0, "=MAX(Data!A2:A9)", None, 7)

    sq.fill("x", "y", data=book(formulas), out=tmp_path / "out.xlsx")
    filled = openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True)
    assert [cell.value for cell in filled["Data"]["C"]][3:6] == [16, None, 26]
    assert [cell.value for cell in filled["Report"]["A"]] == [None, None, 7]
    assert filled["Data"]["B5"].value == close(sq.fit(i[i != 3], Y[i != 3])(3))


def test_a_filled_percentage_reads_back(write, tmp_path):
    path = write(xlsx(lambda page, form, _: page.write_column(1, 1, [0, 0.1, None, *i[3:] / 10], form("0%"))), "a.xlsx")
    sq.fill(data=path, out=tmp_path / "out.xlsx")
    fit = sq.fit("x", "y", data=tmp_path / "out.xlsx")
    assert (fit.n, fit.slope) == (8, 10)


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize(
    "times",
    [
        [dt.date(1899, 12, 30) + dt.timedelta(30 * k) for k in range(4)],
        [dt.time(9 + k, 30) for k in range(4)],
        [dt.timedelta(hours=20 * k, seconds=0.5) for k in range(4)],
    ],
)
def test_written_times_read_back(tmp_path, times, suffix):
    frame = pl.DataFrame({"x": times, "y": [1, 2, None, 4]})
    sq.fill(data=frame, out=tmp_path / f"out.{suffix}")
    assert sq.fit("x", "y", data=tmp_path / f"out.{suffix}").params == close(dict(sq.fit(data=frame).params), 1e-12)
