"""Reading in a forked process."""

import multiprocessing
import os

import pytest
from support import EXAMPLES, Y, i

import squarely as sq

KEYS = {"codes": i // 4, "far apart": i // 4 * 10**12, "floats": i // 4 / 3, "bytes": (i // 4).astype("u1")}


def in_a_child(kind):
    if kind in KEYS:
        return sq.fit_groups(i, Y, by=KEYS[kind])["slope"].to_list()
    if kind == "clusters":
        return [sq.fit(i, Y, cluster=keys).stderr for keys in (i % 4, i % 4 / 3, [i % 4 * 10**12, i // 2])]
    if kind == "windows":
        return sq.fit_rolling(i, Y, window=4)["slope"].to_list()[3::4]
    return sq.fit(data=EXAMPLES / "five.csv").slope


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_fits_or_refuses_but_never_hangs():
    in_a_child("file")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(in_a_child, [*KEYS, "windows"]).get(60) == [[2.2, 2.6]] * 5
        assert pool.map_async(in_a_child, ["clusters"]).get(60) == [in_a_child("clusters")]
        with pytest.raises(sq.DataError, match="spawn"):
            pool.map_async(in_a_child, ["file"]).get(60)
