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
