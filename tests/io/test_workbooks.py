"""Workbooks as people lay them out: titles, footers, formulas and cells of mixed types."""

import datetime as dt
import io
import zipfile

import pytest
import xlsxwriter
from support import Y, i, read_column

import squarely as sq
from squarely.io.sheets import workbook


def sheet_bytes(rows, start=(0, 0), before=None, first_format=None):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        if before:
            book.add_worksheet("Notes").write(0, 0, before)
        page = book.add_worksheet("Data")
        page.set_column(0, 0, None, first_format and book.add_format({"num_format": first_format}))
        for k, row in enumerate(rows):
            for j, value in enumerate(row):
                page.write_formula(start[0] + k, start[1] + j, value[0], None, value[1]) if isinstance(
                    value, tuple
                ) else page.write(start[0] + k, start[1] + j, value)
    return out.getvalue()


def test_workbook_with_a_cover_sheet_title_units_dates_and_footer(write):
    rows = [
        ["Run 7"],
        [],
        ["when", "mass"],
        ["", "g"],
        *([dt.datetime(2024, 2, 26) + dt.timedelta(int(k)), y] for k, y in zip(i, Y)),
        [],
        ["Total", ("=SUM(D6:D13)", 86)],
    ]
    path = write(sheet_bytes(rows, (1, 2), "Read me"), "book.xlsx")
    for fit in (sq.fit(data=path), sq.fit(data=path, sheet="data"), sq.fit(data=path, sheet=2)):
        assert (fit.slope, fit.rows[0]) == (100 / 42, 6)
    with pytest.raises(sq.DataError, match="`Notes`, `Data`"):
        sq.fit(data=path, sheet="Other")


def test_workbook_numbers_keep_every_digit_beside_text(write):
    values = [1.234567890123e-7, 1e-12, 0.1 + 0.7, 1e22]
    found = read_column(write(sheet_bytes([["x", "y"], [0, "NA"], *enumerate(values), [5, " 2.5 "]]), "book.xlsx"), "y")
    assert found[1:].tolist() == [*values, 2.5]
    assert (
        read_column(
            write(sheet_bytes([["x", "y"], *([k, None] for k in range(1500)), [1, 1e-12], [2, 3]]), "book.xlsx"), "y"
        )[-2]
        == 1e-12
    )


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("n.d.", "n.d."),
        (True, "true"),
        (("=1/0", "#DIV/0!"), "#DIV/0!"),
        (("=1+1", ""), "no saved value"),
        (dt.datetime(2024, 1, 2), "2024-01-02"),
    ],
)
@pytest.mark.parametrize("before", [1, 1500])
def test_workbook_cells_that_are_not_numbers_are_reported(write, cell, shown, before):
    path = write(
        sheet_bytes([["x", "y"], *([k, 1e-12] for k in range(before)), [7, cell], [8, 1], [9, 2]], (0, 1)), "book.xlsx"
    )
    with pytest.raises(sq.DataError, match=f"`y` in row {before + 2} is .*{shown}"):
        sq.fit("x", "y", data=path)


def test_workbook_limits(write, monkeypatch):
    with pytest.raises(sq.DataError, match="cells, which is the limit"):
        sq.fit(data=write(sheet_bytes([["x", "y"], [1, 2], *[[]] * 10_000, [None] * 16_000 + [1]]), "book.xlsx"))
    monkeypatch.setattr(workbook, "MAX_UNZIPPED", 10**6)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2 * 10**6))
    with pytest.raises(sq.DataError, match="unzips to over"):
        sq.fit(data=write(out.getvalue(), "book.xlsx"))


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["g", "x", "y"]), page.write_column(1, 1, i), page.write_column(1, 2, Y)
        page.merge_range("A2:A5", "A"), page.merge_range("A6:A9", "B")
    assert sq.fit_groups(data=tmp_path / "a.xlsx", by="g").select("g", "slope").rows() == [("A", 2.2), ("B", 2.6)]


@pytest.mark.parametrize(("typed", "options"), [("{},500", {"decimal": ","}), ("1.00{},5", {}), ("{},5", {})])
def test_a_true_number_in_a_sheet_never_depends_on_the_decimal_mark(write, typed, options):
    path = write(sheet_bytes([["x", "y"], *([k + 0.125, typed.format(k)] for k in range(1, 5))]), "a.xlsx")
    assert read_column(path, "x", **options).tolist() == [1.125, 2.125, 3.125, 4.125]
    assert sq.fit(data=path, **options).slope == 1


def test_a_sheet_holds_times_and_durations(write):
    hours = sq.fit(
        data=write(sheet_bytes([["x", "y"], *([(22 + k) / 24, k] for k in range(6))], first_format="[h]:mm"), "a.xlsx"),
        per="hour",
    )
    assert (hours.slope, hours("23:00")) == (1, 1)
    with pytest.raises(sq.DataError, match="row 4 is past midnight"):
        sq.fit(
            data=write(
                sheet_bytes([["x", "y"], *([(22 + k) % 24 / 24, k] for k in range(6))], first_format="hh:mm"), "a.xlsx"
            )
        )


def test_formulas_that_summarise_their_column_are_not_data(write):
    rows = [["x", "y"], [1, 3], [2, 5], [4, 9], ["=SUM(A2:A4)", "=SUM(B2:B4)"], ["=AVERAGE(A2:A4)", "=AVERAGE(B2:B4)"]]
    rows[3] += [None, "=SUM(D2:D3)"]  # A table at the side must not cost a row of data.
    fit = sq.fit("x", "y", data=write(sheet_bytes(rows), "a.xlsx"))
    assert (fit.n, fit.slope, fit.intercept) == (3, 2, 1)
    assert "in rows 4, 5, 6" in str(fit.notes)


def test_filling_a_sheet_spares_formulas_that_show_nothing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        for k, row in enumerate([["x", "y"], [1, 3], [2, None], [3, 7], [4, 9]]):
            page.write_row(k, 0, row), page.write_formula(k, 2, '=IF(A2>9,"check","")', None, "")
    sq.fill(data=tmp_path / "a.xlsx", out=tmp_path / "b.xlsx")
    assert zipfile.ZipFile(tmp_path / "b.xlsx").read("xl/worksheets/sheet1.xml").count(b"<f>IF") == 5


def test_a_sheets_columns_have_decimal_marks_of_their_own(write):
    rows = [["x", "y", "wells"], [1.125, 2.5, "1,2"], [2.125, "4.5", "3,4"], [3.125, 6.5, "5,6"]]
    assert sq.fit("x", "y", data=write(sheet_bytes(rows), "a.xlsx")).slope == 2


def test_durations_of_many_days_in_a_sheet(write):
    rows = [["x", "y"], *([7 * k + 0.5, k] for k in range(20))]
    assert sq.fit(data=write(sheet_bytes(rows, first_format="[h]:mm"), "a.xlsx"), per="week").slope == 1
