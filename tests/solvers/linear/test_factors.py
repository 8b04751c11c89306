"""Factors are summed without a column for each level, and lose no digits by it."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import squarely as sq
from squarely.kernels import jit
from squarely.solvers.linear import factors

FORMULAS = ["y ~ x + g", "y ~ x*g + h", "y ~ g*h + x + I(x^2)", "y ~ 0 + g + g:x", "y ~ g + g:h:x", "y ~ g"]


@pytest.fixture
def sparse(monkeypatch):
    monkeypatch.setattr(factors, "SMALL_SECONDS", -1)


def table(n=90, origin=0.0, seed=0):
    random = np.random.default_rng(seed)
    g, h, x = random.choice(3, n, p=[0.5, 0.3, 0.2]), random.integers(2, size=n), random.uniform(0, 1000, n)
    y = 0.01 * x * (1 + g) + h + random.normal(size=n)
    labels = {"g": np.array(list("abc"))[g], "h": np.array(list("uv"))[h]}
    return pl.DataFrame({"x": x + origin, "y": y, "w": random.uniform(0.1, 9, n), **labels})


def columns_of(names, data):
    """Build each column from its name, in rational arithmetic."""

    def value(part, row):
        if "[" in part:
            return Fraction(row[part[0]] == part[2])
        return Fraction(row["x"]) ** {"intercept": 0, "x": 1, "x^2": 2}[part]

    return np.array([[np.prod([value(p, row) for p in name.split(":")]) for name in names] for row in data.to_dicts()])


def exact(names, data, weights=None):
    """Return the coefficients, their standard errors and the residuals."""
    x, y = columns_of(names, data), np.array([*map(Fraction, data["y"])])
    w, p = np.array([*map(Fraction, data[weights])]) if weights else 1, len(names)
    system = np.column_stack([(x.T * w) @ x, (x.T * w) @ y, np.eye(p, dtype=int).astype(object)])
    for k in range(p):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    residuals = y - x @ system[:, p]
    variances = np.diagonal(system[:, p + 1 :]) * (w * residuals**2).sum() / (len(y) - p)
    return system[:, p].astype(float), np.sqrt(variances.astype(float)), residuals.astype(float)


def assert_exact(fit, data, weights=None):
    params, stderr, residuals = exact(list(fit.params), data, weights)
    assert list(fit.params.values()) == pytest.approx(params, rel=2e-15, abs=0)
    assert list(fit.stderr.values()) == pytest.approx(stderr, rel=2e-15, abs=0)
    assert np.asarray(fit.residuals) == pytest.approx(residuals, rel=1e-13, abs=0)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_sparse_sums_keep_every_digit(sparse, either_path, formula, weights):
    assert_exact(sq.fit(data=table(), model=formula, weights=weights), table(), weights)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x*g"])
def test_timestamps_cost_no_digits(sparse, formula):
    data = table(origin=1.7e9)
    assert_exact(sq.fit(data=data, model=formula, weights="w"), data, "w")


def test_a_very_close_fit_gets_its_second_pass(sparse):
    data = table().with_columns(y=1e6 + pl.col("x") / 3 + (pl.col("g") == "b") * 0.7 + 1e-9 * pl.col("w"))
    params, stderr, _ = exact(list((fit := sq.fit(data=data, model="y ~ x + g")).params), data)
    assert list(fit.params.values()) == pytest.approx(params, rel=2e-15, abs=0)
    assert list(fit.stderr.values()) == pytest.approx(stderr, rel=2e-15, abs=0)


def test_a_perfect_fit_has_no_scatter(sparse):
    data = table().with_columns(x=pl.col("x").round()).with_columns(y=10**9 + 3 * pl.col("x") * (pl.col("g") == "b"))
    fit = sq.fit(data=data, model="y ~ x*g")
    assert list(fit.params.values()) == [10**9, 0, 0, 0, 3, 0]
    assert not any(fit.stderr.values())


def test_files_that_each_lack_levels_merge(sparse, tmp_path):
    data = table(origin=1.7e9)
    for (name,), part in data.group_by("g"):
        part.write_parquet(tmp_path / f"{name}.parquet")
    fit = sq.fit(data=str(tmp_path / "*.parquet"), model="y ~ x*g", weights="w")
    assert_exact(fit, data.sort("g", maintain_order=True), "w")


def test_each_group_has_its_own_sums(sparse):
    data = table()
    groups = sq.fit_groups(data=data, model="y ~ x + g", by="h")
    names = ["intercept", "x", "g[b]", "g[c]"]
    for row in groups.to_dicts():
        params = exact(names, data.filter(h=row["h"]))[0]
        assert [row[name] for name in names] == pytest.approx(params, rel=2e-15, abs=0)
    assert len(groups) == 2


@pytest.mark.parametrize("formula", FORMULAS[:4])
def test_a_small_fit_predicts_alike_from_sparse_rows(monkeypatch, formula):
    fit = sq.fit(data=table(), model=formula)
    points = table(seed=1).with_columns(g=pl.when(pl.col("w") > 1).then("g"))
    full = fit.predict(points)
    monkeypatch.setattr(factors, "SMALL_SECONDS", -1)
    for name in ("fit", "ci_low"):
        assert fit.predict(points)[name].to_numpy() == pytest.approx(full[name].to_numpy(), rel=1e-12, nan_ok=True)


@pytest.mark.parametrize("key", [int, str, "category"])
@jit.at_once()
def test_memory_does_not_grow_with_the_levels(key):
    n, levels, random = 60_000, 200, np.random.default_rng(2)
    g = np.arange(n) % levels
    data = pd.DataFrame({"g": pd.Series(g).astype(key), "y": g + random.normal(size=n)})
    sq.fit(data=data, model="y ~ C(g)").residuals  # noqa: B018  (what is imported and compiled is not counted)
    tracemalloc.start()
    fit = sq.fit(data=data, model="y ~ 0 + C(g)")
    residuals, peak = fit.residuals, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    means = data["y"].to_numpy().reshape(-1, levels).mean(axis=0)
    assert list(fit.params.values()) == pytest.approx(means, rel=1e-13)
    assert np.asarray(residuals) == pytest.approx(data["y"].to_numpy() - means[g], abs=1e-11)
    assert peak < n * levels * 8 / 5


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from(FORMULAS), st.sampled_from([1e-100, 1.0, 1e100]))
def test_sparse_and_full_sums_agree_under_error_bars(seed, formula, unit):
    data = table(seed=seed).with_columns(pl.col("y", "w") * unit)
    full = sq.fit(data=data, model=formula, yerr="w")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(factors, "SMALL_SECONDS", -1)
        fit = sq.fit(data=data, model=formula, yerr="w")
    assert fit.params == pytest.approx(full.params, rel=2e-15, abs=0)
    assert fit.stderr == pytest.approx(full.stderr, rel=2e-15, abs=0)
