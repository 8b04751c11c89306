import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import squarely as sq
from squarely.kernels import jit
from squarely.solvers.many import series

RANDOM = np.random.default_rng(5)
T = 1_700_000_000 + 0.37 * np.arange(40)
Y = 300 + RANDOM.normal(size=(40, 11))
Y[:, 2:][RANDOM.random((40, 9)) < 0.15] = np.nan
WEIGHTS = RANDOM.uniform(0.5, 2, Y.shape)


def assert_each_is_its_own_fit(x, y, table=None, **options):
    table = sq.fit_groups(x, y, **options) if table is None else table
    for k, row in enumerate(table.iter_rows(named=True)):
        own = {name: value[:, k] if np.ndim(value) == 2 else value for name, value in options.items()}
        try:
            fit = sq.fit(x, y[:, k], **own)
        except sq.SquarelyError:
            assert not row["status"].startswith("ok")
            continue
        assert (row["n"], {name: row[name] for name in fit.params}) == (fit.n, dict(fit.params))
        # These are finished in float64, from sums that may differ in their 30th digit.
        errors = [*(row[f"{name}_se"] for name in fit.params), row["r_squared"]]
        np.testing.assert_allclose(errors, [*fit.stderr.values(), fit.r_squared], rtol=1e-15)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 3},
        {"intercept": False},
        {"weights": np.r_[0, np.nan, WEIGHTS[2:, 0]]},
        {"weights": np.where(WEIGHTS < 0.6, 0, WEIGHTS)},
        {"yerr": np.where(WEIGHTS < 0.6, np.nan, WEIGHTS)},
        {"weights": "1/y^2"},
        {"model": "log(y) ~ x + season(x, 1)"},
        {"model": "y ~ ns(x, 3)"},
        {"where": "x > 1700000002", "exclude": [20]},
        {"missing": Y[3, 0]},
    ],
)
def test_each_series_has_the_digits_of_its_own_fit(either_path, options):
    assert_each_is_its_own_fit(T, Y, **options)


def test_slopes_match_numpy():
    expected = [np.polyfit((T - T[0])[~np.isnan(y)], y[~np.isnan(y)], 1)[0] for y in Y.T]

    assert sq.fit_groups(T, Y)["slope"].to_list() == pytest.approx(expected, rel=1e-10)


def test_series_that_do_not_suit_the_shared_frame_are_fitted_alone(either_path):
    x, y = np.r_[0.3, 0.1 + 0.2, 0.3, 1e9 + np.arange(5) / 64, -1e9], RANDOM.normal(size=(9, 10))
    y[:, 0], y[:, 1], y[:, 2], y[1:, 3], y[3:, 4] = 7, 2 * x, np.nan, np.nan, np.nan
    y[[0, 1, 2, 8], 5], y[:, 6], y[:, 7], y[0, 8] = np.nan, 1e-200 * y[:, 6], 1e200 * y[:, 7], 1e30

    assert_each_is_its_own_fit(x, y)
    assert_each_is_its_own_fit(x, y, degree=2)


@pytest.mark.parametrize(
    "y",
    [
        Y.astype(np.float32),
        np.asfortranarray(Y),
        Y.astype(">f8")[::-1, ::-1],
        np.ma.array(np.nan_to_num(Y * 50).astype(np.int16), mask=np.isnan(Y)),
        np.nan_to_num(Y * 50).astype(np.int64) + 2**60,
    ],
)
def test_any_type_and_layout_is_read_exactly(y):
    assert_each_is_its_own_fit(T, y)


def test_tiles_do_not_change_a_bit(monkeypatch):
    x = np.column_stack([T, np.where(T[4] == T, np.nan, np.cos(T))])
    whole = sq.fit_groups(x, Y, derive=["both = x1 + x2"])
    monkeypatch.setattr(series, "_TILE", 64)
    monkeypatch.setattr(series, "_NARROWEST", 8)

    assert sq.fit_groups(x, Y, derive=["both = x1 + x2"]).equals(whole)
    assert whole["both_se"][5] == pytest.approx(sq.fit(x, Y[:, 5]).derive("x1 + x2").stderr, rel=1e-13)
    assert_each_is_its_own_fit(x, Y, whole)


def test_a_tile_that_is_read_in_parts_has_the_same_bits(either_path, monkeypatch):
    x, y = np.arange(70) / 7, np.vstack([Y, Y[:30]])
    whole = sq.fit_groups(x, y, degree=2)
    monkeypatch.setattr(series, "_TILE", 64)

    assert sq.fit_groups(x, y, degree=2).equals(whole)


def test_named_columns_share_a_design_too():
    names = list("abcdefghijk")
    frame = pd.DataFrame(Y, columns=names).assign(t=T)

    assert list(sq.fit_groups("t", names, data=frame)["slope"]) == sq.fit_groups(T, Y)["slope"].to_list()
    with pytest.raises(sq.DataError, match="same length"):
        sq.fit_groups("t", names, data={**frame, "t": T[1:]})


@pytest.mark.parametrize(
    ("value", "weight", "options", "message"),
    [
        (np.inf, 1, {}, "infinite"),
        (1, -1, {}, "not negative"),
        (-1, 1, {"model": "log(y) ~ x"}, "undefined"),
    ],
)
def test_a_value_that_cannot_be_used_is_refused_with_its_row(value, weight, options, message):
    y, weights = Y.copy(), WEIGHTS.copy()
    y[7, 9], weights[7, 9] = value, weight

    with pytest.raises(sq.DataError, match=f"{message}.* row 7"):
        sq.fit_groups(T, y, weights=weights, **options)


@jit.at_once()
def test_a_large_matrix_is_not_copied_but_is_watched(monkeypatch):
    monkeypatch.setenv("SQUARELY_THREADS", "1")
    x, y = np.arange(500.0), RANDOM.standard_normal((500, 20_000), np.float32)
    sq.fit_groups(x, y)
    tracemalloc.start()
    groups = sq.Groups(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < y.nbytes / 4  # the results and a tile
    assert groups[17].slope == groups.table()["slope"][17]
    y[:, 17] += 1
    with pytest.raises(sq.DataError, match="changed"):
        groups[17]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 3), st.floats(0, 0.9))
def test_any_pattern_of_gaps_gives_each_series_its_own_fit(seed, degree, share):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=12).round(1), random.normal(size=(12, 8)) * 10.0 ** random.integers(-9, 9, 8)

    assert_each_is_its_own_fit(x, np.where(random.random(y.shape) < share, np.nan, y), degree=degree)
