"""Groups whose rows arrive in many batches."""

import tracemalloc

import numpy as np
import polars as pl

import squarely as sq
from squarely.kernels.linear.state import empty_states
from squarely.solvers.many import groups
from squarely.table import source


def test_groups_that_appear_in_later_batches_get_all_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_GATHERED_VALUES", 1)
    x = np.arange(4)
    for part in range(4):  # Each file brings two new groups, and more rows of the earlier ones.
        keys, own = np.repeat(np.arange(2 * part + 2), len(x)), np.tile(x + 4 * part, 2 * part + 2)
        pl.DataFrame({"g": keys, "x": own, "y": keys * own + 1}).write_csv(tmp_path / f"{part}.csv")

    table = sq.fit_groups("x", "y", data=tmp_path / "*.csv", by="g")

    assert table["n"].to_list() == [16, 16, 12, 12, 8, 8, 4, 4]
    assert table["slope"].to_list() == list(range(8))


def test_merging_a_batch_does_not_copy_the_states():
    problem = sq.fit([1, 2, 3], [1, 2, 4])._fitted.solution.problem
    parts = [
        groups.GroupSums(pl.DataFrame({"g": keys}), empty_states(len(keys), 3))
        for keys in (range(20_000), range(19_990, 20_010))
    ]
    held = parts[0].states.nbytes
    groups._merge_groups(problem, [part._replace(states=part.states.copy()) for part in parts])  # loads the kernel

    tracemalloc.start()
    merged = groups._merge_groups(problem, parts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert len(merged.states) == 20_010
    assert peak < 1.5 * held  # Growing them in place is counted as one new array.
