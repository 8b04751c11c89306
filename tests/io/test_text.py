"""Files as people save them give the clean file's result, or a message that names the cause."""

import datetime as dt
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from support import Y, close, i, listed, rational_fit

import squarely as sq
from squarely.io import blob
from squarely.io.files import open_files
from squarely.io.sheets import workbook
from squarely.table.reading import Reading, reading_of

BODY = "1.5,3\n2,4.25\n4,8\n6,10\n8,15\n"
CLEAN = "x,y\n" + BODY
EXPECTED = rational_fit([[1.5, 2, 4, 6, 8]], [3, 4.25, 8, 10, 15])[0]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def column(path, name, **reading):
    return np.concatenate([batch.columns[name] for batch in open_files(path, reading_of(reading)).batches([name])])


def cells(write, *values, **reading):
    return column(write("v\ty\n" + "".join(f"{value}\t1\n" for value in values)), "v", **reading).tolist()


def sheet(rows, start=(0, 0), before=None, first_format=None):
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


@pytest.mark.parametrize(
    "contents",
    [
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", " ", "     ", ", ", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",\n", ",,\n,,,\n")),
        *(("°C run\n" + CLEAN).encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("\ufeff" + GERMAN.replace("\n", "\r\n")).encode("utf-16-be"),
        GERMAN,
        GERMAN.replace(";", " "),
        "sep=;\n" + GERMAN,
        CLEAN.strip(),
        BODY,
        "\ufeff" + BODY,
        "Run 7\nOperator,Kim\nDate:,2024-01-05\n\n" + CLEAN,
        "Results of run 7,\n,\n" + CLEAN,
        "2024\n" + CLEAN,
        '# made by "hand\n' + CLEAN + "# the end\n",
        "x,y\n1.5,3\n# recalibrated, twice\n" + BODY[6:],
        "# x y\n" + BODY.replace(",", " "),
        "x,y\ns,mV\n" + BODY,
        "x,y\n(s),[widgets]\n" + BODY,
        " X , Y \n" + BODY,
        CLEAN + "Total,40.25\n",
        CLEAN + "\nMean,8.05\nSource: our lab\n",
        "".join(f",{line},\n" for line in CLEAN.split()),
        "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.split()),
        "| x | y |\n|---|---|\n" + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()),
        "time (s)   mass (g)\n" + BODY.replace(",", "       "),
        "first col   second col\n" + BODY.replace(",", "       "),
        '"x" "y"\n' + "".join(f'"{k}" {line.replace(",", " ")}\n' for k, line in enumerate(BODY.split(), 1)),
        ",a,b\n" + "".join(f"{k},{line}\n" for k, line in enumerate(BODY.split())),
        "x,y,note\n" + BODY.replace("8\n", '8,"two\nlines, here"\n', 1).replace("10\n", '10,5" disk\n'),
        CLEAN + "NA,1\n#N/A,2\n3,-\n4,\n,5\n",
        "x,y\nNA,3\n" + BODY,
        gzip.compress(GERMAN.encode(), mtime=0),
        CLEAN + "\x1a",
        CLEAN.replace("4,8\n", "4,8\nx,y\n"),
    ],
)
def test_layouts(write, contents):
    assert listed(sq.fit(data=write(contents)).params) == close(EXPECTED)


@pytest.mark.parametrize("form", ["parquet", "ipc", "ipc_stream", "ndjson", "excel"])
def test_formats(tmp_path, form):
    path = tmp_path / "table.xlsx"  # The contents say what a file is, not its name.
    getattr(pl.read_csv(CLEAN.encode()), f"write_{form}")(path)
    assert listed(sq.fit(data=path).params) == close(EXPECTED)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(sq.DataError, match="truncated"):
        sq.fit(data=path)


def test_several_files_may_differ_in_dialect_and_order(write, tmp_path):
    write("x,y\n1.5,3\n2,4.25\n", "a1.csv"), write("Y;X\n8;4\n10;6\n15;8\n", "a2.csv")
    assert listed(sq.fit(data=tmp_path / "a*.csv").params) == close(EXPECTED)
    write("x,y\n1,2\n3,inf\n", "a3.csv")
    with pytest.raises(sq.DataError, match=r"line 3 of .*a3\.csv"):
        sq.fit(data=tmp_path / "a*.csv")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_name_with_brackets_is_not_a_glob(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blob, "HELD_BYTES", 1)
    for name, y in (("a[1]", Y), ("a1", -Y)):
        getattr(pl.DataFrame({"x": i, "y": y}), f"write_{form}")(tmp_path / f"{name}.{form}")
    assert sq.fit(data=tmp_path / f"a[1].{form}").slope == 100 / 42


def test_columns_by_any_case_or_position(write):
    path = write(" Mass (g) ,Volume,Volume\n1,2,0\n2,4,1\n3,6,0\n")
    assert sq.fit("mass (G)", 2, data=path).slope == sq.fit("1", "2", data=path).slope == 2
    with pytest.raises(sq.DataError, match=r"Did you mean `Mass \(g\)`"):
        sq.fit("mass", 2, data=path)
    with pytest.raises(sq.DataError, match="could be any of"):
        sq.fit(1, "Volume", data=path)


def test_numbers_as_people_write_them(write):
    assert cells(write, "−1.5", "1.2D-3", " 7 ", "+4", "1,234.5", "1 234 567", "(8)", "9-", "1E3", ".5") == [
        -1.5,
        0.0012,
        7,
        4,
        1234.5,
        1234567,
        -8,
        -9,
        1000,
        0.5,
    ]
    assert cells(write, "1.234,5", "2,5", "1.000") == [1234.5, 2.5, 1000]
    assert cells(write, "$1,200.00", "-$3.50", "$ 4", "($2)") == [1200, -3.5, 4, -2]
    assert cells(write, "12,5 %", "3%") == [12.5, 3]
    assert cells(write, "1,234", "5,678", decimal=".") == [1234, 5678]
    assert cells(write, "1,234", "5,678", decimal=",") == [1.234, 5.678]
    assert cells(write, 2**60 + 1, 2**60 + 2) == [2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        *(
            (text, "2024-03-14")
            for text in (
                "2024-03-14",
                "2024/3/14",
                "14/03/2024",
                "3/14/2024",
                "14.03.2024",
                "14.3.24",
                "14-Mar-24",
                "14 March 2024",
                "Mar 14, 2024",
                "Thursday, March 14th, 2024",
            )
        ),
        ("2024-03", "2024-03-01"),
        ("Sept 2024", "2024-09-01"),
        ("1500-01-02", "1500-01-02"),
        ("3/14/2024 2:05 PM", "2024-03-14T14:05"),
        ("2024-03-14T01:02:03.123456789", "2024-03-14T01:02:03.123456789"),
        ("14.03.2024 01:02:03,5", "2024-03-14T01:02:03.5"),
        ("2024-03-14 01:02:03+05:30", "2024-03-13T19:32:03"),
        ("2024-03-14T01:02Z", "2024-03-14T01:02"),
        ("2024-03-14 01:02:03 UTC", "2024-03-14T01:02:03"),
    ],
)
def test_dates_as_people_write_them(write, text, meaning):
    found = column(write(f"t\ty\n{text}\t1\nNA\t2\n{text}\t3\n"), "t")
    assert found[0] == np.datetime64(meaning) and np.isnat(found[1])


def test_times_of_day_and_compact_dates(write):
    assert sq.fit(data=write("t,y\n9:30,1\n10:00:00,2\n1:00 PM,8\n"), per="hour").slope == 2
    assert sq.fit(data=write("date,y\n20240131,1\n20240201,2\n20240202,3\n")).slope == 1


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("x;y\n1,5;2,25\n2,5;3,75\n1.234;3\n", "line 4 is '1.234' .* ambiguous"),
        ('x,y\n"1,234",1\n"2,345",2\n"3,456",4\n', "ambiguous.*--decimal"),
        ("x;y\n1.234;1\n2.345;2\n3.456;4\n", "ambiguous.*--decimal"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "line 4 has 3 fields, but 2"),
        ("x,y\n1,2\n3\n5,6\n", "line 3 has 1 field, but 2"),
        ("x,y\n1,2\n3\n5,6,7\n8,9\n", "line 3 has 1 field"),
        ("x,y\n1,5,2,5\n2,5,3,5\n3,5,4,5\n", "has 4 fields, but 2"),
        ("x y\n1 2\n3\n5 6\n", "line 3 has 1 field"),
        ("t,y\n01/02/2024,1\n03/04/2024,2\n", "day and month is ambiguous.*--dates"),
        ("t,y\n13/02/2024,1\n02/14/2024,2\n15/02/2024,3\n", "line 3 is '02/14/2024'"),
        ("t,y\n2024-02-28,1\n2024-02-30,2\n", "line 3 is '2024-02-30'"),
        ("t,y\n2024-02-01T10:00Z,1\n2024-02-02T10:00,2\n", "only some times"),
        (CLEAN + "9,<0.5\n", "`y` in line 7 is '<0.5'"),
        ("x,y\n1,n.d.\n" + BODY, "`y` in line 2 is 'n.d.'"),
        ("x,y\nn.d.,n.d.\n" + BODY, "line 2 is 'n.d.'"),
        (CLEAN + "9,#DIV/0!\n", "#DIV/0!"),
        ("x,y\n1,$2\n2,€3\n", "one unit"),
        ("x,y\n1,5%\n2,0.07\n", "one unit"),
        ("land,2023,2024\nA,1.5,2.5\nB,2.5,4.5\nC,3.5,5.5\n", "--header 1"),
        ('x,y,note\n1,2,a\n3,4,b\n5,6,"cut sho', "never closed"),
        ("a,b,c\n1,2,3\n4,5,7\n", "usable columns are `a`, `b`, `c`"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("x,y\n", "0 usable rows"),
        (bytes(range(256)) * 9, "binary"),
        (gzip.compress(CLEAN.encode() * 99, mtime=0)[:-20], "truncated"),
        pytest.param("1," * 2**20, "limit", id="a very long line"),
    ],
)
def test_refusals_name_the_cause(write, contents, words):
    with pytest.raises(sq.DataError, match=words):
        sq.fit(data=write(contents))


def test_flags_settle_what_the_file_cannot(write):
    dated = write("t,y\n01/02/2024,0\n01/03/2024,29\n")
    assert (sq.fit(data=dated, dates="dmy").slope, sq.fit(data=dated, dates="mdy").slope) == (1, 29)
    years = write("land,2023,2024\nA,1.5,3.5\nB,2.5,5.5\nC,3.5,7.5\n")
    assert sq.fit("2023", "2024", data=years, header=1).slope == 2
    assert sq.fit(data=years, header=0).n == 4


def test_headerless_and_decimal_commas(write):
    assert listed((fit := sq.fit(data=write("1,2\n3,4\n5,6\n"))).params) == [1, 1] and fit.n == 3
    fit = sq.fit(data=write("x;y\n1,5;2,25\n2,5;3,75\n"))
    assert listed(fit.params) == [0, 1.5]
    assert fit.notes[-1] == "Read as: separated by semicolons; decimal commas."
    assert not sq.fit(data=write(CLEAN)).notes


@pytest.mark.parametrize(
    "contents",
    [
        "x,y\n1,2\n2,4\n3,6\nTotal,12\n",
        *(f"id,x,y\na,1,2\nb,2,4\nc,3,6\n{label},6,13\n" for label in ("Total", "Sum", "Mean", "Average")),
    ],
)
def test_a_footer_is_dropped_and_named(write, contents):
    fit = sq.fit(data=write(contents))
    assert (fit.n, fit.slope) == (3, 2) and "footer on line 5" in fit.notes[-1]


def test_a_label_that_the_data_use_is_no_footer(write):
    assert sq.fit(data=write("kind,x,y\nTotal,1,2\nFree,2,4\nTotal,3,6\n")).n == 3


@pytest.mark.parametrize(
    ("head", "late", "outcome"),
    [
        ("1,2", "1,2.6", 2.6),
        ("1,", "1,2.6", 2.6),
        ("1,2", "1,2.6 ", 2.6),
        ("1,2", "1,−2", -2),
        ("1;2", "1;2,6", 2.6),
        ("1,2", f"1,{2**60 + 1}", 2**60 + 1),
        ("1;2,5", "1;1.234", "line 30002 is '1.234'"),
        ("1;2", "1;1.234", "line 30002 is '1.234'"),
        ("1,2", "1,oops", "line 30002 is 'oops'"),
        ("1,2", "1", "line 30002 has 1 field"),
        ("1,2", "1,2,3", "line 30002 has 3 fields"),
        ("1,2", "1,2\r1,5", 5),
    ],
)
def test_a_guess_from_the_head_holds_or_fails_loudly(write, small_chunks, head, late, outcome):
    mark = head[1]
    path = write(f"x{mark}y\n" + f"{head}\n" * 30_000 + f"{late}\n" + f"1{mark}3\n" * 40_000)
    if isinstance(outcome, str):
        with pytest.raises(sq.DataError, match=outcome):
            column(path, "y")
    else:
        values = [
            value for batch in open_files(path, Reading()).batches(["y"]) for value in batch.columns["y"].tolist()
        ]
        assert values[-40_001] == outcome


def test_a_late_date_settles_the_order(write, small_chunks):
    path = write("t,y\n" + "01/02/2024,0\n" * 30_000 + "13/02/2024,12\n")
    assert sq.fit(data=path).slope == 1


def test_the_origin_is_the_earliest_time_even_if_it_comes_last(write, small_chunks):
    days = np.datetime64("2024-01-01") - np.arange(30_000)
    assert sq.fit(data=write("t,y\n" + "".join(f"{day},{29_999 - k}\n" for k, day in enumerate(days)))).intercept == 0


def test_a_late_accent_in_an_unused_column_does_no_harm(write, small_chunks):
    path = write(b"x,y,who\n" + b"1,2,a\n" * 30_000 + "2,4,é\n".encode("cp1252"))
    assert sq.fit(data=path).slope == 2
    with pytest.raises(sq.DataError, match="line 30002 is not in the encoding"):
        sq.fit_groups(data=path, by="who")


def test_a_head_that_ends_inside_a_character_is_still_utf8(write):
    assert (
        sq.fit("é", "y", data=write("é,y,who\n" + "".join(f"{k},{2 * k},{'é' * 70}\n" for k in range(20_000)))).slope
        == 2
    )


def test_a_changed_file_is_noticed(write, small_chunks):
    fit = sq.fit(data=write(CLEAN + BODY * 100))
    write(CLEAN + BODY * 101)
    with pytest.raises(sq.DataError, match="changed"):
        fit.checks()


def test_keys_are_text(write):
    assert sq.fit_groups(data=write("g,x,y\n007,1,1\n7,1,2\n007,2,2\n7,2,4\n"), by="g").select("g", "slope").rows() == [
        ("007", 1),
        ("7", 2),
    ]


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
    path = write(sheet(rows, (1, 2), "Read me"), "book.xlsx")
    for fit in (sq.fit(data=path), sq.fit(data=path, sheet="data"), sq.fit(data=path, sheet=2)):
        assert (fit.slope, fit.rows[0]) == (100 / 42, 6)
    with pytest.raises(sq.DataError, match="`Notes`, `Data`"):
        sq.fit(data=path, sheet="Other")


def test_workbook_numbers_keep_every_digit_beside_text(write):
    values = [1.234567890123e-7, 1e-12, 0.1 + 0.7, 1e22]
    found = column(write(sheet([["x", "y"], [0, "NA"], *enumerate(values), [5, " 2.5 "]]), "book.xlsx"), "y")
    assert found[1:].tolist() == [*values, 2.5]
    assert (
        column(write(sheet([["x", "y"], *([k, None] for k in range(1500)), [1, 1e-12], [2, 3]]), "book.xlsx"), "y")[-2]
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
        sheet([["x", "y"], *([k, 1e-12] for k in range(before)), [7, cell], [8, 1], [9, 2]], (0, 1)), "book.xlsx"
    )
    with pytest.raises(sq.DataError, match=f"`y` in row {before + 2} is .*{shown}"):
        sq.fit("x", "y", data=path)


def test_workbook_limits(write, monkeypatch):
    with pytest.raises(sq.DataError, match="cells, which is the limit"):
        sq.fit(data=write(sheet([["x", "y"], [1, 2], *[[]] * 10_000, [None] * 16_000 + [1]]), "book.xlsx"))
    monkeypatch.setattr(workbook, "MAX_UNZIPPED", 10**6)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2 * 10**6))
    with pytest.raises(sq.DataError, match="unzips to over"):
        sq.fit(data=write(out.getvalue(), "book.xlsx"))


@given(
    st.lists(st.tuples(*[st.decimals(-(10**7), 10**7, places=2) | st.none()] * 2), min_size=1, max_size=30),
    st.sampled_from([",", ";", "\t", "|", "  "]),
    st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["NA", "-", "#N/A", ""]),
    st.sets(st.sampled_from(["title", "units", "footer", "labels", "quotes", "padding", "blank lines", "gzip"])),
)
def test_random_tables_in_random_dialects(tmp_path, rows, mark, marks, end, codec, missing, extras):
    rows = [(1234.5, 0.25), (-3, 1_000_000), *rows, (7, 8)]

    def cell(value):
        text = (
            (missing or "NA" * (mark == "  "))
            if value is None
            else value
            if isinstance(value, str)
            else f"{value:,.2f}".translate({44: marks[1], 46: marks[0]})
        )
        return f'"{text}"' if mark in text or "quotes" in extras else f" {text} " if "padding" in extras else text

    table = [("höhe", "b"), *[("m", "kg")] * ("units" in extras), *rows, *[("Total", 1)] * ("footer" in extras)]
    lines = [mark.join(map(cell, (*row, f"s{k}")[: 2 + ("labels" in extras)])) for k, row in enumerate(table)]
    contents = (
        (end * (1 + ("blank lines" in extras))).join(["Export of run 12"] * ("title" in extras) + lines).encode(codec)
    )
    (tmp_path / "t").write_bytes(gzip.compress(contents) if "gzip" in extras else contents)
    found = np.column_stack([column(tmp_path / "t", name) for name in ("höhe", "b")])
    expected = np.array(rows, float)
    np.testing.assert_array_equal(*(table[~np.isnan(table).all(axis=1)] for table in (found, expected)))


@pytest.mark.parametrize(
    "footer",
    [
        "Mean,2,4\nSD,1,2\nCV%,50,50\nn,3,3\n",
        "Total 2024,6,13\n",
        ",6,12\n",
        "Min,1,2\nMean,2,5\nSlope,2,0\n\nChecked\n",
    ],
)
def test_a_footer_of_several_statistics(write, footer):
    fit = sq.fit(data=write("id,x,y\n#1,1,2\n#2,2,4\n#3,3,6\n" + footer))
    assert (fit.n, fit.slope) == (3, 2) and "footer on line 5" in fit.notes[-1]


def test_rows_that_only_resemble_a_footer_are_kept(write):
    assert sq.fit(data=write("state,x,y\nND,1,2\nSC,2,4\nSD,3,6\n")).n == 3
    assert sq.fit(data=write("x,y\n0,0\n1,2\n1,2\n2,4\n4,8\n8,16\n")).n == 6
    assert listed(sq.fit(data=write(CLEAN + "21.5,40.25\n")).params) == close(EXPECTED)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("id,x,y\nP1,<0.1,<0.5\nP2,<0.1,n.d.\nP3,2,4\nP4,3,6\nP5,4,7\n", "line 2 is '<0.1'"),
        ("x,y\n0.1 mg,0.5 mg\n" + BODY, "line 2 is '0.1 mg'"),
        ("1,3o\n" + BODY, "line 1 is '3o'"),
        ("1 3\n" + BODY, "line 1 has 1 field"),
        (BODY + "8;15\n", "line 6 has 1 field"),
        ("id,x,y\na,1,2\nb,2,4\nc,3,6\nMean,2,4\nSpread,1,7\n", "line 5 summarises"),
        ('id,x,y\na,1,2\n",3,6\n",4,8\ne,5,10\nf,6,12\n', "line 3 opens a quote"),
        ("x\ty\n1.5\t800\n2\t900\n3\t1.000\n", "line 4 is '1.000'.*ambiguous"),
        ("t,y\n24-03-11,1\n24-03-12,2\n24-03-13,3\n", "ambiguous.*ymd"),
        ("t,y\n15/06/68,1\n15/06/69,2\n15/06/70,3\n", "centuries"),
        ("t,y\n22:00,1\n23:00,2\n00:00,3\n01:00,4\n", "line 4 is past midnight"),
    ],
)
def test_a_fault_at_either_end_or_in_a_dialect_is_not_passed_over(write, contents, words):
    with pytest.raises(sq.DataError, match=words):
        sq.fit(data=write(contents))


def test_more_spellings_of_time(write):
    assert sq.fit(data=write("t,y\n24-03-11,1\n24-03-12,2\n"), dates="ymd").slope == 1
    for mark in ("", "T"):
        assert sq.fit(data=write(f"date,y\n20231231{mark}120000,1\n20240101{mark}000000,2\n")).slope == 2
    logger = "TOA5,site,CR1000\nstamp,record,temp\nTS,RN,degC\n,,Avg\n2024-01-01,1,5\n2024-01-02,2,7\n"
    assert sq.fit("stamp", "temp", data=write(logger), header=2).slope == 2


@pytest.mark.parametrize("zone", ["Asia/Tokyo", dt.timezone(dt.timedelta(hours=-3.5))])
def test_a_new_time_without_a_zone_is_local_in_every_format(tmp_path, zone):
    frame = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=5, freq="h", tz=zone), "y": range(5)})
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert [sq.fit(data=data)("2024-01-02") for data in (frame, tmp_path / "a.csv")] == [24, 24]


@pytest.mark.parametrize("second", ["x,y\ns,mV\n3,6000\n4,8000\n", "x,y\n3,6%\n4,8%\n"])
def test_files_in_different_units_are_not_pooled(write, second):
    with pytest.raises(sq.DataError, match="in the first file"):
        sq.fit(data=[write("x,y\ns,V\n1,2\n2,4\n", "a.csv"), write(second, "b.csv")])


def test_a_merged_cell_belongs_to_all_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["g", "x", "y"]), page.write_column(1, 1, i), page.write_column(1, 2, Y)
        page.merge_range("A2:A5", "A"), page.merge_range("A6:A9", "B")
    assert sq.fit_groups(data=tmp_path / "a.xlsx", by="g").select("g", "slope").rows() == [("A", 2.2), ("B", 2.6)]


@pytest.mark.parametrize(
    "times",
    [
        ("31DEC2023", "01JAN2024"),
        ("31DEC2023:10:00:00", "01JAN2024:10:00:00"),
        ("31dec2023 10:00:00", "1jan2024 10:00:00"),
        ("Sun Dec 31 10:00:00 2023", "Mon Jan  1 10:00:00 2024"),
        ("Sun Dec 31 10:00:00 UTC 2023", "Mon Jan  1 10:00:00 UTC 2024"),
        ("Sun Dec 31 10:00:00 +0000 2023", "Mon Jan 01 11:00:00 +0100 2024"),
    ],
)
def test_dates_as_statistics_packages_and_logs_write_them(write, times):
    assert sq.fit(data=write(f"t,y\n{times[0]},1\n{times[1]},4\n")).slope == 3


@pytest.mark.parametrize("summary", ["A Total,7,12.5", "Subtotal,7,12.5", "Mean,2.33,4.2", "Summe A,7,12.5"])
def test_a_subtotal_is_not_fitted_as_data(write, summary):
    later = "".join(f"B,{k},{2 * k}\n" for k in range(5, 15))
    path = write(f"site,x,y\nA,1,2\nA,2,4.5\nA,4,6\n{summary}\n{later}")
    fit = sq.fit(data=path)
    assert fit.n == 13 and "summaries in line 5" in fit.notes[-1]
    assert sq.fit_groups(data=path, by="site").filter(site="B")["slope"].item() == 2


def test_a_name_that_only_sounds_like_a_total_is_data(write):
    later = "".join(f"firm {k},{k},{2 * k}\n" for k in range(5, 15))
    assert sq.fit(data=write(f"firm,x,y\nShell,1,2\nBP,2,4\nTotal SA,40,80\n{later}")).n == 13


@pytest.mark.parametrize(("typed", "options"), [("{},500", {"decimal": ","}), ("1.00{},5", {}), ("{},5", {})])
def test_a_true_number_in_a_sheet_never_depends_on_the_decimal_mark(write, typed, options):
    path = write(sheet([["x", "y"], *([k + 0.125, typed.format(k)] for k in range(1, 5))]), "a.xlsx")
    assert column(path, "x", **options).tolist() == [1.125, 2.125, 3.125, 4.125]
    assert sq.fit(data=path, **options).slope == 1


def test_a_sheet_holds_times_and_durations(write):
    hours = sq.fit(
        data=write(sheet([["x", "y"], *([(22 + k) / 24, k] for k in range(6))], first_format="[h]:mm"), "a.xlsx"),
        per="hour",
    )
    assert (hours.slope, hours("23:00")) == (1, 1)
    with pytest.raises(sq.DataError, match="row 4 is past midnight"):
        sq.fit(
            data=write(
                sheet([["x", "y"], *([(22 + k) % 24 / 24, k] for k in range(6))], first_format="hh:mm"), "a.xlsx"
            )
        )


def test_formulas_that_summarise_their_column_are_not_data(write):
    rows = [["x", "y"], [1, 3], [2, 5], [4, 9], ["=SUM(A2:A4)", "=SUM(B2:B4)"], ["=AVERAGE(A2:A4)", "=AVERAGE(B2:B4)"]]
    rows[3] += [None, "=SUM(D2:D3)"]  # A table at the side must not cost a row of data.
    fit = sq.fit("x", "y", data=write(sheet(rows), "a.xlsx"))
    assert (fit.n, fit.slope, fit.intercept) == (3, 2, 1)
    assert "in rows 4, 5, 6" in str(fit.notes)


def test_filling_a_sheet_spares_formulas_that_show_nothing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        page = book.add_worksheet()
        for k, row in enumerate([["x", "y"], [1, 3], [2, None], [3, 7], [4, 9]]):
            page.write_row(k, 0, row), page.write_formula(k, 2, '=IF(A2>9,"check","")', None, "")
    sq.fill(data=tmp_path / "a.xlsx", out=tmp_path / "b.xlsx")
    assert zipfile.ZipFile(tmp_path / "b.xlsx").read("xl/worksheets/sheet1.xml").count(b"<f>IF") == 5


@pytest.mark.parametrize("periods", [5, 27, 60])
def test_a_date_and_a_time_in_two_columns(write, periods):
    times = pd.date_range("2024-01-01 21:00", periods=periods, freq="h")
    path = write("Date,Time,T\n" + "".join(f"{t:%Y-%m-%d,%H:%M},{k}\n" for k, t in enumerate(times)))
    for data in (path, pd.read_csv(path)):
        with pytest.raises(sq.DataError, match=r"past midnight.*'Date Time'"):
            sq.fit("Time", "T", data=data)
        fit = sq.fit(["Date Time"], "T", data=data, per="hour")
        assert (fit.slope, fit("2024-01-02 00:00")) == (1, 3)
        assert fit(data).tolist() == pytest.approx(list(range(periods)))
        assert list(sq.fill("Date Time", "T", data=data).columns)[:4] == ["Date", "Time", "T", "filled"]
        daily = sq.fit("Time", "T", data=data, per="hour", dates="none")
        assert daily.slope == pytest.approx(np.polyfit(times.hour, range(periods), 1)[0])
        assert len(daily(data)) == periods


def test_each_group_may_start_its_day_afresh(write):
    path = write("g,t,y\n" + "".join(f"{g},{k}:00,{k}\n" for g in "ab" for k in range(24)))
    assert sq.fit_groups("t", "y", by="g", data=path, per="hour")["slope"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("start", "count", "step", "form"),
    [
        ("2023-12-01", 60, "D", "%y/%m/%d"),
        ("2023-12-01", 60, "D", "%y.%m.%d"),
        ("2024-03-05", 6000, "min", "%y/%m/%d %H:%M"),
        ("2023-10-01", 5, "MS", "%y-%m-%d"),
        ("2024-01-01", 5, "MS", "%y/%m/%d"),
        ("2017-09-24", 12, "91D", "%y-%m-%d"),
    ],
)
def test_dates_that_may_open_with_the_year(write, start, count, step, form):
    times = pd.date_range(start, periods=count, freq=step)
    path = write("d,y\n" + "".join(f"{t:{form}},{k}\n" for k, t in enumerate(times)))
    with pytest.raises(sq.DataError, match="order of year, day and month"):
        sq.fit(data=path)
    assert (column(path, "d", dates="ymd") == times).all()


@pytest.mark.parametrize(
    ("name", "step", "form"),
    [
        ("t", "D", "%d/%m/%y"),
        ("t", "D", "%m-%d-%y"),
        ("t", "ME", "%d/%m/%y"),
        ("t", "D", "%Y年%m月%d日"),
        ("t", "D", "%Y. %m. %d."),
        ("t", "D", "%Y%m%d %H:%M"),
        ("stamp", "D", "%Y%m%d%H%M"),
        ("t", "MS", "%b-%y"),
        ("t", "MS", "%m.%Y"),
        ("month", "MS", "%Y%m"),
    ],
)
def test_further_spellings_of_dates(write, name, step, form):
    times = pd.date_range("2023-10-01", periods=120, freq=step)
    path = write(f"{name};y\n" + "".join(f"{t:{form}};{k}\n" for k, t in enumerate(times)))
    assert (column(path, name) == times).all()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("t,y\nJan-24,1\nJan-25,2\nJan-26,4\n", "a month and a day"),
        ("t,y\n15/06/55,1\n15/06/56,2\n15/06/58,4\n", "centuries"),
        ("x\ty\n" + "".join(f"{k}\t{k:,}\n".replace(",", ".") for k in range(3000)), "line 1002.*ambiguous"),
        ("site,0.5,1.0\na,1,2\nb,2,4\nc,3,7\n", "--header 1"),
        ("g,x,y\nTotal,7,15\na,1,2\nb,2,4\nc,4,9\n" + "d,0,0\n" * 8, "line 2 summarises"),
        (CLEAN + ",<0.5\n", "'<0.5'"),
        ("id,x,y\nS1,1,2\n#S2,2,40\nS3,3,6\nS4,4,9\n", "line 3 looks commented out"),
        ("year temp\n2001 14.2 0.1\n2002 14.4 0.2\n2003 14.5 0.1\n", "`year`, `temp`, `column 3`"),
        ('"date","temp"\n"2024-01-01",14,2\n"2024-01-02",15,7\n"2024-01-03",16,1\n', "3 fields"),
        ("t,y\nJan-31,1\nFeb-29,2\nMar-31,4\nJul-31,5\nAug-31,6\n", "a month and a day"),
        ('"x","y"\n"1","2"\n"2","4"\n"3","6.1"\n"4","', "never closed"),
        ("x,y\n,3\n1\n", "1 field|usable"),
    ],
    ids=range(12),
)
def test_further_doubts_are_named(write, contents, cause):
    with pytest.raises(sq.DataError, match=cause):
        sq.fit(data=write(contents))


def labelled(form, first=0):
    return "".join(form.format(k, *line.split(",")) + "\n" for k, line in enumerate(BODY.split(), first))


@pytest.mark.parametrize(
    "contents",
    [
        "id,x,y\n" + labelled("S{},{},{}") + "# S9,10,99\n",
        "id,x,y\n" + labelled("S{},{},{}") + "All,21.5,40.25\n",
        "id,x,y\n" + labelled("S{},{},{}") + "Promedio,4.3,8.05\n",
        ",0,1\n" + labelled("{},{},{}"),
        '"x";"y"\n' + labelled('"{}";{};{}', 7),
        "x y\n" + labelled("{} {} {}", 1),
        "id,x,y\n" + labelled("{}000 rows,{},{}", 1),
        "id,x,y\n" + labelled("# of kind {},{},{}"),
        "id,x,y\n" + labelled("S{},{},{}").replace("S4", "#4").replace("S3", "Summa Health"),
        "+---+---+\n| x | y |\n+---+---+\n" + labelled("| {1} | {2} |") + "+---+---+\n5 rows in set (0.00 sec)\n",
        "| x | y |\n|---|---:|\n" + labelled("| {1} | {2} |"),
        "x     y\n----- -----\n" + labelled("{1}   {2}") + "\n(5 rows affected)\n",
    ],
    ids=range(12),
)
def test_tables_from_other_programs(write, contents):
    fit = sq.fit(data=write(contents))
    assert (listed(fit.params), fit.n_dropped) == (close(EXPECTED), 0)


def test_a_grade_called_average_is_data(write):
    scores = np.random.default_rng(0).integers(2, 5, size=(200, 2))
    grades = {2: "Poor", 3: "Average", 4: "Good"}
    rows = "".join(f"{grades[x]},{x},{y}\n" for x, y in [(2, 2), (4, 4), (3, 3), *scores])
    assert sq.fit(data=write(f"grade,x,y\n{rows}")).n == 203


def test_later_files_follow_the_first_that_has_rows(write):
    texts = ("x\ty\n", "x\ty\n1\t800,0\n2\t900\n", "x\ty\n4\t1.100\n5\t1.200\n")
    assert sq.fit(data=[write(text, f"{k}.tsv") for k, text in enumerate(texts)]).slope == 100


def test_the_names_that_are_asked_for_pick_the_header(write):
    path = write("TOA5,site,CR1000\nstamp,x,y\nTS,RN,degC\n,Smp,Avg\n2024-01-01,1,5\n2024-01-02,2,7\n")
    assert sq.fit("x", "y", data=path).slope == sq.fit("RN", "degC", data=path).slope == 2


def test_python_writes_nan_in_json(write):
    assert sq.fit(data=write('{"x": 1, "y": 2}\n{"x": 2, "y": NaN}\n{"x": 3, "y": 6}\n')).n_dropped == 1


def test_a_file_with_another_delimiter_keeps_its_own_decimal_mark(write):
    paths = [write("x;y\n1;2,125\n2;4,1250\n", "a.csv"), write("x\ty\n3\t6.125\n4\t8.125\n", "b.csv")]
    assert sq.fit(data=paths).slope == 2


def test_a_sheets_columns_have_decimal_marks_of_their_own(write):
    rows = [["x", "y", "wells"], [1.125, 2.5, "1,2"], [2.125, "4.5", "3,4"], [3.125, 6.5, "5,6"]]
    assert sq.fit("x", "y", data=write(sheet(rows), "a.xlsx")).slope == 2


def test_durations_of_many_days_in_a_sheet(write):
    rows = [["x", "y"], *([7 * k + 0.5, k] for k in range(20))]
    assert sq.fit(data=write(sheet(rows, first_format="[h]:mm"), "a.xlsx"), per="week").slope == 1
