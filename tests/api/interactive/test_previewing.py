import polars as pl
from support import CLEAN_CSV, EXAMPLES

from squarely.api.interactive.previewing import opening_lines, preview


def test_a_preview_gives_the_first_cells_as_written_and_counts_every_row():
    shown = preview({"data": EXAMPLES / "standards.csv"}, 2, 2)
    assert shown.kinds == {"sample": "labels", "conc": "numbers", "signal": "numbers"}
    assert (shown.cells, shown.numbers) == ([["S1", "0,5"], ["S1", "0,5"]], [4, 5])
    assert (shown.length, shown.is_whole, shown.x, shown.y) == (14, False, "conc", "signal")


def test_where_a_fit_would_ask_a_preview_puts_time_along_x(write):
    shown = preview({"data": write("a,b,day\n1,2,2027-01-01\n2,5,2027-01-02\n4,6,2027-01-03\n")}, 9, 9)
    assert (shown.x, shown.y, shown.kinds["day"]) == ("day", "a", "times")


def test_only_text_has_opening_lines(write, tmp_path):
    pl.DataFrame({"x": [1, 2]}).write_parquet(binary := tmp_path / "data.parquet")
    assert opening_lines(write(CLEAN_CSV)) == CLEAN_CSV.splitlines()
    assert opening_lines(str(binary)) == opening_lines(write("", "empty.csv")) == []
