"""Agreement with rational arithmetic, on random designs and on NIST's."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cases, close, digits, listed, rational_fit

import squarely as sq


@st.composite
def designs(draw, most=40):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, degree = draw(st.sampled_from([(1, 1), (1, 1), (1, 2), (1, 4), (3, 1)]))
    n = draw(st.integers(count * degree + 3, most))

    def column(power):
        kind = draw(st.sampled_from(["f8", "f8", "f4", "i8", "i2"]))
        if kind[0] == "i":
            offset = draw(st.sampled_from([0, 1_700_000_000, -(2**62)] if kind == "i8" and power == 1 else [0, 2000]))
            return (offset + random.choice(20_000, n, replace=False)).astype(kind)
        offset = draw(st.sampled_from([0, 0, 3, -1e3] + [1.7e9, 1e12] * (kind == "f8")))
        scale = draw(st.sampled_from([1, 1e-7, 1e9] + [1e-100, 1e100] * (kind == "f8" and power == 1)))
        return ((offset + random.normal(size=n)) * scale).astype(kind)

    xs, y = [column(degree) for _ in range(count)], column(1)
    if noise := draw(st.sampled_from([0, 0, 1e-6, 1e-14])):
        trend = xs[0].astype(float) - float(xs[0][0])
        y = 3 * trend + noise * trend.std() * random.normal(size=n)
    options = {"degree": degree}
    if weighting := draw(st.sampled_from([None, None, "weights", "yerr"])):
        options[weighting] = 10 ** random.uniform(-2, 2, n) * draw(st.sampled_from([1, 1e-30, 1e30]))
    return xs, y, options


@given(designs())
def test_fits_agree_with_fractions(either_path, design):
    xs, y, options = design
    fit, (params, errors, _) = sq.fit(xs, y, **options), rational_fit(xs, y, **options)
    assert listed(fit.params) == close(params)
    assert listed(fit.stderr) == close(errors)


@given(designs(), st.lists(st.integers(0, 40), max_size=5), st.randoms())
def test_any_chunking_agrees_with_fractions(either_path, design, cuts, random):
    xs, y, options = design
    parts = np.split(np.arange(len(y)), sorted(cuts))
    random.shuffle(parts)
    total = sq.Accumulator(degree=options["degree"])
    for rows in filter(len, parts):
        errors = {name: options[name][rows] for name in ("weights", "yerr") if name in options}
        total.merge(
            sq.Accumulator(degree=options["degree"]).update(
                np.array([x[rows].astype("g") for x in xs]).T, y[rows], **errors
            )
        )
    fit, (params, errors, _) = total.fit(), rational_fit(xs, y, **options)
    # One pass cannot resolve a nearly perfect fit's errors, and says so in `digits`.
    assert listed(fit.params)[1] == close(params[1])
    assert listed(fit.params) + listed(fit.stderr) == close(params + errors, max(3e-15, 10**-fit.digits))


@pytest.mark.parametrize("shape", ["noise", "sorted", "timestamps", "spike", "steps", "perfect"])
@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"weights": True}, {"intercept": False}])
def test_long_columns_agree_with_fractions(either_path, shape, options):
    n, random = 5003, np.random.default_rng(1)
    noise = random.normal(size=n)
    x = {
        "sorted": np.arange(n) * 0.1,
        "timestamps": 1.7e9 + np.arange(n) * 0.37,
        "steps": np.arange(n) // 2100 + 0.1 * (np.arange(n) > 4500),
    }.get(shape, random.normal(size=n))
    y = 0.3 * x + 1 + noise * (shape != "perfect")
    if shape == "spike":
        x[3000], y[1500] = 1e4, -1e12
    options = options | ({"weights": random.integers(1, 9, n) / 4} if "weights" in options else {})
    fit, (params, errors, _) = sq.fit(x, y, **options), rational_fit([x], y, **options)
    assert listed(fit.params) + listed(fit.stderr) == close(params + errors, max(3e-15, 10**-fit.digits))
    assert fit.digits > 14.5 or (shape in ("perfect", "spike") and "degree" in options)


@pytest.mark.parametrize("case", cases("nist/linear/certified.json"))
def test_nist(either_path, case):
    fit = sq.fit(case["x"], case["y"], data=case["file"], degree=case["degree"], intercept=case["intercept"])
    found = map(digits, listed(fit.params) + listed(fit.stderr), case["coefficients"] + case["standard_errors"])
    # The most that float64 input allows, less 0.1.
    assert (
        min(found) >= {"Wampler2": 13.2, "Pontius": 13.5, "Norris": 13.9, "Filip": 14.0}.get(case["name"], 14.4) - 0.1
    )
    table = pl.read_csv(case["file"], infer_schema=False).cast(pl.Float64)
    params, errors, _ = rational_fit(
        [table[name] for name in case["x"]], table[case["y"]], case["degree"], case["intercept"]
    )
    assert listed(fit.params) + listed(fit.stderr) == close(
        params + errors, 1e-15 if case["name"] != "Wampler2" else 3e-15
    )
