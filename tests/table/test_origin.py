"""Time is measured from the earliest value in the column, wherever that lies and whatever uses it."""

import numpy as np
import pytest
from support import close, listed, rational_fit

import squarely as sq

LATER = "t,y\n2024-03-11,10.1\n2024-03-12,11\n2024-03-13,12.2\n2024-03-14,12.9\n"
EARLIER = "t,y\n2024-03-01,0\n2024-03-02,1.1\n2024-03-03,\n2024-03-04,3.1\n"
DAYS, VALUES = np.array([10, 11, 12, 13, 0, 1, 3]), [10.1, 11, 12.2, 12.9, 0, 1.1, 3.1]


@pytest.fixture
def later_first(write):
    return [write(LATER, "later.csv"), write(EARLIER, "earlier.csv")]


def test_fill_measures_gaps_from_the_origin_of_the_fit(later_first):
    intercept, slope = rational_fit([DAYS], VALUES)[0]
    assert sq.fill(data=later_first)["y"][6] == close(intercept + 2 * slope)


def test_weights_see_the_settled_origin(later_first):
    expected = rational_fit([DAYS], VALUES, weights=1 / (DAYS + 5))[0]
    assert listed(sq.fit(data=later_first, weights="1/(x + 5)").params) == close(expected, 1e-14)


def test_windows_share_the_earliest_origin(later_first):
    assert set(sq.fit_rolling(data=later_first, window=3)["origin"]) == {"2024-03-01"}


def test_an_incomplete_row_can_hold_the_origin(write):
    paths = [write(LATER, "later.csv"), write("t,y\n2024-03-01,\n2024-03-15,14\n", "earlier.csv")]
    assert sq.fit(data=paths).details["time"]["t"]["origin"] == "2024-03-01"


def test_a_long_file_with_its_newest_row_first_is_filled(write, small_chunks):
    days = np.datetime64("2024-01-01") - np.arange(30_000)
    path = write("t,y\n" + "".join(f"{day},{'' if k == 5 else -k}\n" for k, day in enumerate(days)))
    assert sq.fill(data=path)["y"][5] == -5
