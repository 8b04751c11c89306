"""What is judged from the head of a long file holds for the rest, or fails loudly."""

import numpy as np
import pytest
from support import read_column

import squarely as sq
from squarely.io.files import open_files
from squarely.table.reading import Reading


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
            read_column(path, "y")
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


def test_a_twelve_hour_clock_is_noticed_after_the_first_batch(write, small_chunks):
    seconds = np.datetime64("2024-03-01T14:00:00") + np.arange(42_000)  # to 01:40 on the next day
    rows = [f"{time:%Y-%m-%d %I:%M:%S},{k}" for k, time in enumerate(seconds.tolist())]
    with pytest.raises(sq.DataError, match="line 39602 goes back as a twelve-hour clock does"):
        sq.fit("t", "y", data=write("\n".join(["t,y", *rows])))
