"""Groups, windows and accumulators agree with plain fits of the same rows."""

import datetime as dt
import multiprocessing
import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, W, Y, close, i, listed, rational_fit

import squarely as sq
from squarely.io import blob
from squarely.io.text import reader

NAN = float("nan")


def figures(fit):
    return [fit.n, *np.column_stack([listed(fit.params), listed(fit.stderr)]).flat, fit.r_squared]


def plain(frame, **options):
    try:
        return figures(sq.fit("x", "y", data=frame, **options))
    except sq.SquarelyError:
        return None


def agrees(row, expected, rel=3e-15):
    values = list(row.values())[list(row).index("n") : list(row).index("status")]
    if not expected:
        return np.isnan(values[1:]).all() and row["status"] != "ok"
    # Beside a spike of 1e18, a coefficient can be 1e-18 of its own error. Twice precision resolves it to 1e-29 of that.
    floors = np.nan_to_num([0, *np.repeat(expected[2:-1:2], 2), 0]) * 1e-29
    return row["status"] == "ok" and all(
        a == close(b, rel) or abs(a - b) < f for a, b, f in zip(values, expected, floors)
    )


@st.composite
def tables(draw):
    random, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 60))
    steps = np.arange(n) if draw(st.booleans()) else random.integers(4, size=n)
    x = draw(
        st.sampled_from(
            [steps / 10, 1.7e9 + steps, 2**60 + 1000 * steps, random.normal(size=n) * 1e-40, steps.astype("f4")]
        )
    )
    y = draw(
        st.sampled_from(
            [
                random.normal(size=n),
                1e15 + random.integers(9, size=n),
                0.3 * steps + 1,
                np.where(random.random(n) < 0.1, 1e18, steps + random.random(n)),
            ]
        )
    )
    frame = pl.DataFrame(
        {
            "x": x,
            "y": np.where(random.random(n) < draw(st.sampled_from([0, 0.2])), np.nan, y),
            "w": random.integers(5, size=n) / 3,
            "g": random.integers(3, size=n),
        }
    )
    return frame, draw(
        st.sampled_from([{}, {}, {"degree": 2}, {"weights": "w"}, {"yerr": "w + 1"}, {"intercept": False}])
    )


@given(tables())
def test_groups_agree_with_plain_fits(either_path, case):
    frame, options = case
    for row in sq.fit_groups("x", "y", by="g", data=frame, **options).iter_rows(named=True):
        assert agrees(row, plain(frame.filter(g=row["g"]), **options))


@given(tables(), st.sampled_from([3, 4, 9, 25, "expanding"]), st.booleans())
def test_windows_agree_with_plain_fits(either_path, case, window, grouped):
    frame, options = case
    table = sq.fit_rolling("x", "y", window=window, by="g" if grouped else None, data=frame, **options)
    assert len(table) == len(frame)
    for k, row in list(enumerate(table.iter_rows(named=True)))[::-3]:
        rows = frame.head(k + 1).filter(pl.col("g") == frame["g"][k] if grouped else True)
        assert agrees(
            row,
            plain(rows, **options)
            if window == "expanding"
            else len(rows) >= window and plain(rows.tail(window), **options),
        )


@pytest.mark.parametrize(
    ("x", "y", "slopes"),
    [
        (i, Y, [2.2, 2.8, 1.6, 2.3, 2.6]),
        (1.7e9 + i, Y, [2.2, 2.8, 1.6, 2.3, 2.6]),
        (np.where(i, i, 1e12), Y, [-4.0000000000013333e-12, 2.8, 1.6, 2.3, 2.6]),
        (i, np.where(i, Y, 1e18), [-3e17, 2.8, 1.6, 2.3, 2.6]),
        (np.where(i, i, 1e200), np.where(i, Y, 1e300), [1e100, 2.8, 1.6, 2.3, 2.6]),
        (
            [0.3, 0.7, 0.1, 0.1, 0.1, 0.1, 0.1, 0.9],
            Y,
            [-7.5000000000000006, -10.000000000000001, NAN, NAN, 7.4999999999999998],
        ),
    ],
)
def test_a_spike_leaves_no_trace(either_path, x, y, slopes):
    assert sq.fit_rolling(x, y, window=4)["slope"].to_list() == close([NAN] * 3 + slopes)


def test_an_infinity_is_refused():
    with pytest.raises(sq.DataError, match=r"`y` is infinite .* row 1"):
        sq.fit_rolling(i, np.where(i == 1, np.inf, Y), window=4)


@pytest.mark.parametrize("window", [50, 30_000, "expanding"])
def test_long_rolling_fits_agree_across_their_pieces(window):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": 1.7e9 + np.arange(80_000), "y": random.normal(size=80_000).cumsum()})
    table = sq.fit_rolling(data=frame, window=window)
    for k in (29_999, 39_999, 40_000, 40_001, 60_017, 79_999):
        assert agrees(
            table.row(k, named=True), plain(frame.head(k + 1).tail(window if window != "expanding" else k + 1))
        )


def test_windows_of_time_on_unsorted_pandas_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(400)[:90] * 6, "h"),
            "y": random.normal(size=90),
            "g": random.choice(["a", "b"], 90),
        },
        index=np.arange(90) * 2,
    )
    table = sq.fit_rolling("t", "y", window="7d", by="g", data=frame)
    assert table.index.equals(frame.index) and table.equals(
        sq.fit_rolling("t", "y", window=dt.timedelta(7), by="g", data=frame)
    )
    for label, row in frame.iterrows():
        rows = frame[(frame.g == row.g) & (frame.t <= row.t) & (frame.t > row.t - pd.Timedelta(days=7))]
        assert [table.n[label], table.slope[label]] == close(
            [len(rows), sq.fit("t", "y", data=rows).slope if len(rows) > 1 else NAN]
        )


def test_a_bad_group_stops_nothing():
    table = sq.fit_groups(
        "x",
        "y",
        by="g",
        data={
            "g": [*"AAABCCC", None, None, None],
            "x": [0, 1, 2, 5, 0.1, 0.1, 0.1, 0, 1, 2],
            "y": [1, 3, 5, 7, 1, 2, 4, 0, 3, 6],
        },
    )
    assert table.columns == ["g", "n", "intercept", "intercept_se", "slope", "slope_se", "r_squared", "status"]
    assert table.select("g", "n", "status").rows() == [
        ("A", 3, "ok"),
        ("B", 1, "too few rows: 2 needed"),
        ("C", 3, "`x` is constant"),
        (None, 3, "ok"),
    ]
    assert table["slope"].to_list() == close([2, NAN, NAN, 3])


@pytest.mark.parametrize(
    "keys",
    [
        [True, False],
        [-5, 10**15],
        [0.5, NAN],
        ["é", ""],
        [dt.date(2024, 1, 1), None],
        pd.Categorical(["u", "v"]),
        pd.to_datetime(["2024", "2025"], utc=True),
        pd.array([1, None]),
    ],
)
def test_keys_of_any_type(keys):
    frame = pd.DataFrame({"k": pd.Series(keys).repeat(4).reset_index(drop=True), "j": i % 2, "x": i, "y": Y})
    assert sorted(sq.fit_groups(by="k", data=frame)["slope"]) == [2.2, 2.6]
    assert sorted(sq.fit_groups(by=["k", "j"], data=frame)["slope"]) == [2, 2.5, 2.5, 4]
    assert sorted(sq.fit_groups(i, Y, by=frame["k"])["slope"]) == [2.2, 2.6]


def test_a_parameter_whose_name_is_taken_is_renamed():
    table = sq.fit_groups(data={"x": i + 1, "y": Y, "g": i // 4}, by="g", model="y = a*x^n")
    assert table.columns[:6] == ["g", "n", "a", "a_se", "n_fit", "n_fit_se"]


@pytest.mark.parametrize("start", [None, {"height": 1, "center": 5, "sigma": 1}])
def test_curves_in_a_batch_agree_with_plain_fits(start):
    random = np.random.default_rng(0)
    g = random.permutation(np.repeat(np.arange(20), random.integers(25, 70, 20)))
    x = random.uniform(0, 10, len(g))
    y = (1 + g) * np.exp(-((x - 1 - g * 0.4) ** 2) / 2) + random.normal(size=len(g)) / 20
    frame = pl.DataFrame({"x": x, "y": np.where(g == 7, 0.0, y), "g": g})
    for row in sq.fit_groups(data=frame, by="g", model="gaussian", start=start).iter_rows(named=True):
        assert agrees(row, plain(frame.filter(g=row["g"]), model="gaussian"), 1e-7)


def test_streamed_groups_agree_with_groups_in_memory(tmp_path, monkeypatch):
    random, n = np.random.default_rng(0), 1_200_000  # enough for several merges
    g = np.minimum(random.integers(50, size=n), np.arange(n) // 20_000)
    x = 1.7e9 + random.integers(10**6, size=n)
    frame = pl.DataFrame(
        {
            "g": pl.Series(g).cast(str).replace("3", None),
            "x": x,
            "y": np.where(g == 5, 0.1 * x, g * x + random.integers(1000, size=n)),
        }
    )
    frame.write_csv(tmp_path / "long.csv")
    monkeypatch.setattr(reader, "CHUNK", 2**21)
    streamed, held = (sq.fit_groups(data=data, by="g") for data in (tmp_path / "long.csv", frame))
    assert streamed["g"].equals(held["g"])
    assert streamed[:, 1:-1].to_numpy().ravel().tolist() == close(held[:, 1:-1].to_numpy().ravel().tolist())
    assert figures(sq.fit(data=tmp_path / "long.csv")) == close(figures(sq.fit(data=frame)))


def test_slopes_differ_is_the_test_of_the_interaction():
    frame = pd.DataFrame(
        {"x": np.tile(i, 3), "y": np.concatenate([Y, Y + W, 2 * Y[::-1]]), "g": np.repeat(list("abc"), 8)}
    )
    groups, expected = (
        sq.Groups(data=frame, by="g"),
        smf.ols("y ~ x*g", frame).fit().compare_f_test(smf.ols("y ~ x + g", frame).fit()),
    )
    assert [groups.slopes_differ().statistic, groups.slopes_differ().p] == close(list(expected[:2]), 1e-10)
    assert groups["a"].slope == 100 / 42 and groups["c"].rows.tolist() == list(range(16, 24))
    assert groups.predict([9])["fit"].tolist() == [groups[key](9) for key in "abc"]
    assert [text.get_text() for text in groups.plot().axes[0].get_legend().get_texts()] == list("abc")


def test_accumulator(either_path):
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
    assert figures(total.fit()) == close(figures(sq.fit(times, Y, degree=2)))


def test_a_method_that_needs_every_row_refuses_what_cannot_fit(write, monkeypatch):
    import psutil

    monkeypatch.setattr(blob, "HELD_BYTES", 1000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 10**6}))
    path = write("x,y\n" + "1,2\n3,5\n" * 600_000)
    with pytest.raises(sq.DataError, match="all rows at once"):
        sq.fit(data=path, method="robust")
    assert sq.fit(data=path).slope == 1.5


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize(("offset", "intercept", "unit"), [(0, 0, 1), (1.7e9, 5, 1e-80), (1e13, 1e6, 1), (3, 0, 1e95)])
def test_rolling_lines_are_exact_on_both_sides_of_the_quick_formulas_limits(
    either_path, noise, offset, intercept, unit
):
    random = np.random.default_rng(0)
    x = offset + random.normal(size=60)
    y = (intercept + 2 * (x - offset) + noise * random.normal(size=60)) * unit
    table = sq.fit_rolling(x, y, window=20)
    for k in range(20, 61, 3):
        assert agrees(table.row(k - 1, named=True), figures(sq.fit(x[k - 20 : k], y[k - 20 : k])))


def test_a_group_says_when_it_has_few_digits():
    x = np.where(np.arange(10) == 4, 1e13, np.arange(10))
    table = sq.fit_groups(x, [1, 3, 2, 5, 4, 7, 8, 7, 9, 11], by=[0] * 10, degree=2)
    assert "under 10 digits" in table["status"][0]


def in_a_child(kind):
    if kind == "groups":
        return sq.fit_groups(i, Y, by=i // 4)["slope"].to_list()
    if kind == "windows":
        return sq.fit_rolling(i, Y, window=4)["slope"].to_list()[3::4]
    return sq.fit(data=EXAMPLES / "five.csv").slope


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_fits_or_refuses_but_never_hangs():
    in_a_child("file")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(in_a_child, ["groups", "windows"]).get(60) == [[2.2, 2.6]] * 2
        with pytest.raises(sq.DataError, match="spawn"):
            pool.map_async(in_a_child, ["file"]).get(60)
