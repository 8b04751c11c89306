"""Tables that are written read back the same."""

import pandas as pd
import pytest

import squarely as sq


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
