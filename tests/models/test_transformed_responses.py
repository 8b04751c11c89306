"""Models of a function of y, such as log(y)."""

import numpy as np
import pytest
from support import D, close, i, listed, rational_fit

import squarely as sq

DECAY = "y = a*exp(-b*x)"


def test_a_line_through_log_y_is_labelled_as_another_fit():
    y = np.where(i == 7, 0.1, D)
    assert listed(sq.fit(i, y, model=DECAY).params) == close([100.27020985039596, 0.50580388089055412], 1e-12)
    logged = sq.fit(i, y, model="log(y) = c - b*x")
    assert logged.params["b"] == close(0.78505052095675534)
    assert "scale of log(y)" in " ".join(logged.notes) and "trendline" in " ".join(
        sq.fit(i, y, model="exponential").notes
    )


def test_error_bars_are_carried_to_a_transformed_response():
    fit, (params, errors, _) = (
        sq.fit(i, D, model="log(y) = a + b*x", yerr="sqrt(y)"),
        rational_fit([i], np.log(D), yerr=D**-0.5),
    )
    assert listed(fit.params) + listed(fit.stderr) == close(params + errors, 1e-14)


def test_a_formula_may_wrap_its_response():
    data = {"x": [1, 2, 3], "y": [3, 6, 9], "z": [1, 2, 3]}
    assert sq.fit(data=data, model="I(y - z) ~ x").slope == 2


def test_a_rule_for_yerr_carries_over_to_a_transformed_response():
    x = np.arange(1, 21.0)
    y = 2 * x**0.8 * np.exp(0.03 * np.random.default_rng(0).normal(size=20))
    ruled, logged = (
        sq.fit(x, y, model="log(y) = a + b*log(x)", yerr="0.03*y"),
        sq.fit(x, np.log(y), model="logarithmic", yerr=0.03),
    )
    assert ruled.inverse([2.0])["ci_low"][0] == pytest.approx(logged.inverse([2.0])["ci_low"][0])
    assert ruled.predict([4])["pi_high"][0] == pytest.approx(logged.predict([4])["pi_high"][0])
