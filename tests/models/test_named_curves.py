"""Named curves recover planted parameters in their conventional form."""

import numpy as np
import pytest
from scipy import optimize
from support import close, listed

import squarely as sq

t = np.linspace(0.2, 10, 60)
PLANTED = {
    "exponential": ({"a": 3, "b": -0.4}, lambda a, b: a * np.exp(b * t)),
    "exponential-offset": ({"a": -3, "b": -0.4, "c": 7}, lambda a, b, c: a * np.exp(b * t) + c),
    "decay": ({"a": 3, "b": 0.4}, lambda a, b: a * np.exp(-b * t)),
    "decay-offset": ({"a": 3, "b": 0.4, "c": 1}, lambda a, b, c: a * np.exp(-b * t) + c),
    "double-exponential": (
        {"a1": 2, "b1": 0.2, "a2": 5, "b2": 2},
        lambda a, b, c, d: a * np.exp(-b * t) + c * np.exp(-d * t),
    ),
    "power": ({"a": 2, "b": 1.7}, lambda a, b: a * t**b),
    "logarithmic": ({"a": 2, "b": 3}, lambda a, b: a + b * np.log(t)),
    "logistic": ({"top": 9, "rate": 1.5, "midpoint": 4}, lambda a, k, m: a / (1 + np.exp(-k * (t - m)))),
    "4pl": ({"d": 1, "a": 8, "c": 3, "b": 2}, lambda d, a, c, b: d + (a - d) / (1 + (t / c) ** b)),
    "michaelis-menten": ({"vmax": 12, "km": 2}, lambda v, k: v * t / (k + t)),
    "gaussian": ({"height": -4, "center": 6, "sigma": 0.5}, lambda a, m, s: a * np.exp(-((t - m) ** 2) / (2 * s * s))),
    "lorentzian": ({"height": 4, "center": 3, "gamma": 0.7}, lambda a, m, g: a / (1 + ((t - m) / g) ** 2)),
    "sine": (
        {"amplitude": 2, "period": 0.9, "phase": -2, "offset": 1},
        lambda a, p, f, c: a * np.sin(2 * np.pi * t / p + f) + c,
    ),
    "damped-sine": (
        {"amplitude": 2, "decay": 0.3, "period": 1.7, "phase": 1, "offset": 1},
        lambda a, k, p, f, c: a * np.exp(-k * t) * np.sin(2 * np.pi * t / p + f) + c,
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_named_curves_come_out_in_conventional_form(name):
    truth, curve = PLANTED[name]
    y = curve(*truth.values()) + np.random.default_rng(0).normal(size=len(t)) / 100
    peer = optimize.least_squares(lambda p: curve(*p) - y, listed(truth), "cs", xtol=1e-15, ftol=1e-15, gtol=1e-15).x
    assert dict(sq.fit(t, y, model=name).params) == close(dict(zip(truth, peer)), 1e-7)


@pytest.mark.parametrize(
    "name",
    [
        "exponential",
        "exponential-offset",
        "double-exponential",
        "logistic",
        "gaussian",
        "lorentzian",
        "sine",
        "damped-sine",
    ],
)
def test_named_curves_work_on_timestamps(name):
    truth, curve = PLANTED[name]
    y, ticks = curve(*truth.values()) + np.random.default_rng(0).normal(size=len(t)) / 100, np.arange(len(t))
    for x in (1_700_000_000 + ticks, np.datetime64("2024-01-01T00:00", "ns") + ticks * np.timedelta64(1, "m")):
        assert sq.fit(x, y, model=name).rss == close(sq.fit(t, y, model=name).rss, 1e-7)
