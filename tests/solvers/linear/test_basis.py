"""What follows a fit with factors is the same from the sparse basis as by the textbook's formulas."""

import numpy as np
import polars as pl
import pytest

import squarely as sq
from squarely.solvers.linear import basis, factors

N = 300


@pytest.fixture(autouse=True)
def sparse(monkeypatch):
    monkeypatch.setattr(factors, "SMALL_SECONDS", -1)
    monkeypatch.setattr(basis, "_PIECE", 400)


def panel(origin):
    """Return a table whose x is far from zero, and the weighted columns and y of y ~ x*g with x near zero."""
    random = np.random.default_rng(0)
    g, x, w = random.integers(4, size=N), random.integers(1000, size=N), random.uniform(1, 4, N)
    y = x * g / 500 + random.normal(size=N) * (1 + g)
    data = pl.DataFrame({"x": x + origin, "g": g, "y": y, "w": w, "firm": random.integers(40, size=N)})
    levels = g[:, None] == np.arange(1, 4)
    columns = np.column_stack([np.ones(N), x, levels, levels * x[:, None]])
    return data, columns * np.sqrt(w)[:, None], y * np.sqrt(w)


@pytest.mark.parametrize("origin", [0, 10**6])
def test_leverages_and_errors_of_fitted_values_survive_cancellation(origin):
    data, columns, _ = panel(origin)
    fit, hat = sq.fit(data=data, model="y ~ x*C(g)", weights="w"), np.sum(np.linalg.qr(columns)[0] ** 2, axis=1)
    assert fit.influence()["leverage"].to_numpy() == pytest.approx(hat, rel=1e-11)
    predicted = fit.predict(data)
    widths = (predicted["ci_high"] - predicted["fit"]).to_numpy()
    expected = np.sqrt(hat / data["w"].to_numpy())
    assert widths / widths[0] == pytest.approx(expected / expected[0], rel=1e-11)


def textbook_errors(data, columns, y, options):
    q, r = np.linalg.qr(columns)
    scores, (n, p) = q * (y - q @ (q.T @ y))[:, None], columns.shape
    if "cluster" in options:
        pairs = data["firm"].to_numpy()[:, None] == data["firm"].to_numpy()
        pairs = pairs * 40 / 39 * (n - 1) / (n - p)
    elif options["cov"] == "hac":
        pairs = np.maximum(1 - np.abs(np.arange(n)[:, None] - np.arange(n)) / (options["lags"] + 1), 0)
    else:
        pairs = np.diag(np.full(n, n / (n - p)) if options["cov"] == "hc1" else (1 - np.sum(q * q, axis=1)) ** -2)
    pulls = np.linalg.solve(r, scores.T)
    return np.sqrt(np.diagonal(pulls @ pairs @ pulls.T))


@pytest.mark.parametrize("origin", [0, 10**6])
@pytest.mark.parametrize("options", [{"cov": "hc1"}, {"cov": "hc3"}, {"cov": "hac", "lags": 7}, {"cluster": "firm"}])
def test_sandwich_errors_survive_cancellation(origin, options):
    data, columns, y = panel(origin)
    stderr = np.array([*sq.fit(data=data, model="y ~ x*C(g)", weights="w", **options).stderr.values()])
    slopes = [1, 5, 6, 7] if origin else slice(None)  # Only these are the same from any origin.
    assert stderr[slopes] == pytest.approx(textbook_errors(data, columns, y, options)[slopes], rel=1e-11)


def test_an_empty_cell_has_no_prediction_and_the_others_have_their_means():
    data = panel(0)[0].with_columns(h=pl.col("firm") % 3)
    is_empty = (pl.col("g") == 2) & (pl.col("h") == 1)
    predicted = sq.fit(data=data.filter(~is_empty), model="y ~ C(g)*C(h)").predict(data)
    means = data.select(pl.when(~is_empty).then(pl.col("y").mean().over("g", "h"))).to_series().to_numpy()
    assert predicted["fit"].to_numpy() == pytest.approx(means, rel=1e-13, nan_ok=True)
    assert (np.isnan(predicted["ci_low"].to_numpy()) == np.isnan(means)).all()
