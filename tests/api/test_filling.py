"""Filling gaps changes the gaps and nothing else."""

import gzip
import io
import zipfile
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from support import D, Y, close, i

import squarely as sq
from squarely.io.text import rewriting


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


@pytest.mark.parametrize("lines_at_once", [1, 2, 3, 5, 4096])
@pytest.mark.parametrize("endings", [["\n"], ["\r\n"], ["\n", "\n", "\n", "\r\n"]])
def test_a_copy_is_the_same_wherever_its_blocks_of_lines_end(write, tmp_path, monkeypatch, lines_at_once, endings):
    monkeypatch.setattr(rewriting, "_LINES_AT_ONCE", lines_at_once)
    given, expected = "x,y,note", "x,y,note,filled,pi_low,pi_high,extrapolated"
    for x in range(30):
        note, y, ending = '"a,\nb,c,d\ne"' if x in (11, 12, 20) else "a", 2 * x + 1, endings[x % len(endings)]
        is_gap = x % 4 == 3
        given += f"{ending}{x},{'' if is_gap else y},{note}"
        expected += ending + (f"{x},{y}.0,{note},true,{y}.0,{y}.0,false" if is_gap else f"{x},{y},{note},false,,,false")

    sq.fill("x", "y", data=write(given.encode()), out=tmp_path / "new.csv")

    assert (tmp_path / "new.csv").read_bytes() == expected.encode()
