"""A long factor is printed as one line, and kept in full everywhere else."""

import numpy as np
import pytest

import squarely as sq

LEVELS = 30


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    g, x = np.arange(240) % LEVELS, random.normal(size=240)
    return {"x": x, "g": g, "y": np.exp(x / 5 + g / 100 + random.normal(size=240) / 10)}


@pytest.mark.parametrize("right", ["x + C(g)", "C(g) + x"])
def test_its_line_has_the_joint_test(data, right):
    fit, without = sq.fit(data=data, model=f"y ~ {right}"), sq.fit(data=data, model="y ~ x")
    f = (without.rss - fit.rss) / (LEVELS - 1) / (fit.rss / fit.df)
    (line,) = (line for line in str(fit).splitlines() if line.startswith("g"))
    assert line.split()[:5] == ["g", "29", "terms", "F", "="]
    assert float(line.split()[5]) == pytest.approx(f, rel=5e-3)  # It is printed to three digits.


@pytest.mark.parametrize("left", ["y", "log(y)"])
def test_only_what_is_printed_is_folded(data, left):
    fit = sq.fit(data=data, model=f"{left} ~ x + C(g)")
    for printed in (str(fit), repr(fit)):
        assert "effect[g]" in printed
        assert "g[29]" not in printed
    assert "g[29]" in fit.equation
    assert "g[29]" in fit.params
    assert "effect[g]" not in str(fit.to_dict())
