"""Accumulators agree with plain fits of the same rows."""

import pickle

import numpy as np
import pytest
from support import W, Y, close, i, listed, rational_fit, row_of

import squarely as sq


def test_an_accumulator_agrees_with_a_plain_fit(either_path):
    first, second = sq.Accumulator(), sq.Accumulator().update(1.7e9 + i[3:], Y[3:])
    for x, y in zip(1.7e9 + i[:3], Y):
        first.update(x, y)
    with pytest.raises(sq.DataError):
        first.update([1, 2], [3, np.inf])
    first.update([], []).update(5, None).merge(pickle.loads(pickle.dumps(second))).merge(sq.Accumulator())
    params, errors, _ = rational_fit([1.7e9 + i], Y)
    assert listed(first.fit().params) + listed(first.fit().stderr) == close(params + errors)
    assert (first.n, second.n, first.fit().n_dropped) == (8, 5, 1) and len(pickle.dumps(first)) < 3000
    for other in (
        sq.Accumulator(degree=2).update(i, Y),
        sq.Accumulator().update(i, Y, yerr=W),
        sq.Accumulator().update([i, W], Y),
    ):
        with pytest.raises(sq.DataError):
            first.merge(other)
    with pytest.raises(sq.DataError, match="needs the rows"):
        first.fit().checks()


def test_accumulators_of_dates_share_the_earliest_origin():
    times = np.datetime64("2024-02-26T07:00:00.000000001") + i * np.timedelta64(7, "h")
    total = sq.Accumulator(degree=2).update(times[5:], Y[5:]).update(times[:2], Y[:2]).update(times[2:5], Y[2:5])
    assert row_of(total.fit()) == close(row_of(sq.fit(times, Y, degree=2)))
