"""Nonlinear fits, with and without starting values."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import D, W, Y, cases, close, digits, i, listed, rational_fit

import squarely as sq

DECAY = "y = a*exp(-b*x)"
NIST = cases("nist/nonlinear/certified.json")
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


@pytest.mark.parametrize("case", NIST)
def test_nist_with_no_start(case):
    fit = sq.fit(data=case["file"], model=case["model"])
    assert digits(fit.rss, case["rss"]) >= (
        2.5 if case["name"] == "Lanczos1" else 9
    )  # float64 input leaves Lanczos1 three digits


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("case", NIST)
def test_nist_from_its_starts(case, start):
    fit = sq.fit(data=case["file"], model=case["model"], start=case[start])
    assert min(digits(fit.params[name], value) for name, value in case["parameters"].items()) >= 9
    assert min(digits(fit.stderr[name], value) for name, value in case["standard_errors"].items()) >= (
        2.5 if case["name"] == "Lanczos1" else 6
    )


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


def test_hard_curves():
    for y in (D, pd.Series(D, dtype="f4")):
        fit = sq.fit(i, y, model=DECAY)
        assert [*listed(fit.params), fit.stderr["b"]] == close(
            [100.10161548222795, 0.50191995881220217, 0.0041951394222964243], 1e-12
        )
    assert listed(sq.fit(1000.0 * (i + 1), D, model=DECAY).params) == close(
        [165.35683641453867, 0.00050191995881220217], 1e-12
    )
    peak = sq.fit(500 + i, [0, 1, 5, 14, 18, 10, 3, 0], model="a*exp(-(x-m)**2/(2*s**2))")
    assert listed(peak.params) == close([18.135053872497937, 503.79917220469156, 1.1230575864897076], 1e-12)
    assert listed(sq.fit(i, 128 * 0.5**i, model=DECAY).params) == close([128, 0.69314718055994531], 1e-14)


def test_a_line_through_log_y_is_labelled_as_another_fit():
    y = np.where(i == 7, 0.1, D)
    assert listed(sq.fit(i, y, model=DECAY).params) == close([100.27020985039596, 0.50580388089055412], 1e-12)
    logged = sq.fit(i, y, model="log(y) = c - b*x")
    assert logged.params["b"] == close(0.78505052095675534)
    assert "scale of log(y)" in " ".join(logged.notes) and "trendline" in " ".join(
        sq.fit(i, y, model="exponential").notes
    )


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-12, 1e12), (1e12, 1e-12), (1e-150, 1e150)])
@pytest.mark.parametrize("options", [{}, {"start": {"a": 1, "b": 1}}, {"bounds": {"a": (0, None), "b": (0, None)}}])
def test_units_do_not_matter(x_unit, y_unit, options):
    fit = sq.fit(i * x_unit, D * y_unit, model=DECAY, **options)
    assert [*listed(fit.params), fit.stderr["b"]] == close(
        [100.10161548222795 * y_unit, 0.50191995881220217 / x_unit, 0.0041951394222964243 / x_unit], 1e-11
    )


def test_a_start_that_leads_nowhere_falls_back_and_says_so():
    fit = sq.fit(500 + i, [0, 1, 5, 14, 18, 10, 3, 0], model="a*exp(-(x-m)^2/(2*s^2))", start={"a": 1, "m": 1, "s": 1})
    assert fit.params["m"] == close(503.79917220469156, 1e-12) and "search" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("y", "model", "words"),
    [
        (D, "a*exp(c-b*x)", "`a`, `c` cannot be told apart"),
        (D, "y = a*b*x", "cannot be told apart"),
        (D, "y = a + b + c*x", "`b` is collinear with `a`"),
        (2.0 * i, "a*(1 - exp(-b*x))", "did not converge|told apart"),
        (1.0 * (i > 3), "logistic", "did not converge|told apart|determined"),
        (0.0 * i, DECAY, "cannot be determined"),
        (D, "y = a*log(x) + exp(b*x)", "`log.x.` is undefined or infinite in row 0"),
    ],
)
def test_no_false_success(y, model, words):
    with pytest.raises(sq.SquarelyError, match=words):
        sq.fit(i, y, model=model)


def test_a_parameter_at_its_bound_is_named():
    fit = sq.fit(i, D, model=DECAY, bounds={"b": (None, 0.4)})
    assert listed(fit.params) == close([*rational_fit([np.exp(-0.4 * i)], D, intercept=False)[0], 0.4], 1e-13)
    assert (
        np.isnan(fit.stderr["b"]) and "`b` is stuck at its bound" in fit.notes[-1] and fit.checks()[0].name == "bounds"
    )
    line = sq.fit(i, Y, bounds={"intercept": (None, 0)})
    assert listed(line.params) == close([0, *rational_fit([i], Y, intercept=False)[0]], 1e-13)


def test_fixed_parameters_keep_their_place():
    fit = sq.fit(i, D, model="y = a*exp(-b*x) + c", fixed={"c": 0})
    assert dict(fit.params) == close({"a": 100.10161548222795, "b": 0.50191995881220217, "c": 0}, 1e-12)
    assert fit.df == 6 and fit.cov.shape == (3, 3)
    assert sq.fit(i, Y, fixed={"intercept": 2}).slope == close(rational_fit([i], Y - 2, intercept=False)[0][0])


@pytest.mark.parametrize("option", ["weights", "yerr"])
def test_weighted_curves_and_callables_agree_with_curve_fit(option):
    def decay(x, a, b):
        return a * np.exp(-b * x)

    params, cov = optimize.curve_fit(
        decay, i, D, [100, 0.5], W**-0.5, option == "yerr", method="trf", jac="cs", xtol=1e-15, ftol=1e-15, gtol=1e-15
    )
    for model in (DECAY, decay):
        fit = sq.fit(i, D, model=model, **{option: W if option == "weights" else W**-0.5})
        assert [*listed(fit.params), *fit.cov.ravel()] == close([*params, *cov.ravel()], 1e-7)
        gradient = np.array([1, -params[0] * 2.5]) * np.exp(-params[1] * 2.5)
        reach = (stats.t(6) if option == "weights" else stats.norm).ppf(0.975) * np.sqrt(gradient @ cov @ gradient)
        assert fit.predict(2.5)["ci_high"][0] == close(decay(2.5, *params) + reach, 1e-8)


def test_a_callable_needs_no_start_and_cannot_be_saved(tmp_path):
    fit = sq.fit(
        5e5 + i, [0, 1, 5, 14, 18, 10, 3, 0], model=lambda x, a, m, s: a * np.exp(-((x - m) ** 2) / (2 * s * s))
    )
    assert listed(fit.params) == close([18.135053872497937, 500003.79917220469156, 1.1230575864897076], 1e-8)
    with pytest.raises(sq.DataError, match="cannot be saved"):
        fit.save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


def test_profile_interval_solves_its_equation():
    fit = sq.fit(i, Y, model="y = a*x/(k + x)")
    for end in fit.conf_int(0.6)["k"]:
        rss = float(rational_fit([i / (end + i)], Y, intercept=False)[2])
        assert np.sqrt(rss - fit.rss) / fit.residual_sd == close(stats.t(6).ppf(0.8), 1e-7)
    assert fit.conf_int(0.999)["k"][1] == np.inf  # A straight line fits nearly as well.


@pytest.mark.parametrize("method", ["robust", "huber"])
def test_robust_curve_ignores_spikes(method):
    y = 3 * np.exp(-((t - 6) ** 2) / 2) + np.random.default_rng(0).normal(size=60) / 100
    y[[5, 20, 50]] += 40
    fit = sq.fit(t, y, model="gaussian", method=method)
    assert listed(fit.params) == pytest.approx([3, 6, 1], abs=0.02)
    assert {5, 20, 50} <= set(fit.details["downweighted"])


def test_a_long_curve_is_fitted_on_every_row():
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 150_000)
    y = 3 * np.exp(-1.3 * x) + 0.5 + random.normal(size=len(x)) / 10
    peer = optimize.least_squares(
        lambda p: p[0] * np.exp(-p[1] * x) + p[2] - y, [3, 1.3, 0.5], "cs", xtol=1e-15, ftol=1e-15, gtol=1e-15
    ).x
    for start in (None, [1, 1, 1]):
        assert listed(sq.fit(x, y, model="decay-offset", start=start).params) == close(peer.tolist(), 1e-9)


def test_the_same_input_gives_the_same_result():
    assert len({str(sq.fit(i, Y, model="logistic").to_dict()) for _ in range(2)}) == 1


def test_compare_ranks_by_aicc_and_tests_nested_curves():
    line, decay, offset = (sq.fit(i, D, model=model) for model in ("line", "decay", "decay-offset"))
    table = sq.compare(line, decay, offset)
    assert table["model"].to_list() == ["decay", "decay-offset", "line"]
    assert table["aicc"][0] == close(8 * (np.log(2 * np.pi * decay.rss / 8) + 1) + 6 + 24 / 4, 1e-12)
    assert table["contains"].to_list() == [None, "decay", None]
    assert table["p"][1] == close(stats.f(1, 5).sf((decay.rss - offset.rss) / (offset.rss / 5)), 1e-8)
    assert sq.compare(sq.fit_models(i, D))["model"][0] == "exponential"
    for other in (
        sq.fit(i, Y),
        sq.fit(i[1:], D[1:]),
        sq.fit(i, D, model="log(y) = a + b*x"),
        sq.fit(i, D, weights=W),
        sq.fit(i, D, method="huber"),
    ):
        with pytest.raises(sq.DataError):
            sq.compare(line, other)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-12, 1), (1, 1e18)])
def test_a_callable_has_the_intervals_of_its_equation_in_any_units(x_unit, y_unit):
    models = "y = a*exp(-k*x) + c", lambda x, a, k, c: a * np.exp(-k * x) + c
    ends = [
        np.ravel(listed(sq.fit(i * x_unit, (D + 9) * y_unit, model=m, yerr=y_unit).conf_int())).tolist() for m in models
    ]
    assert ends[1] == close(ends[0], 1e-6)


@pytest.mark.parametrize("n", [10, 20, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_callable_gets_the_slowest_frequency_that_fits(n, seed):
    def wave(x, a, g, w, phi):
        return a * np.exp(-g * x) * np.cos(w * x + phi)

    x = np.linspace(0, 10, n)
    fit = sq.fit(x, wave(x, 50, 0.15, 1.2, seed) + np.random.default_rng(seed).normal(size=n), model=wave)
    assert abs(fit.params["w"]) == pytest.approx(1.2, abs=0.5)  # The nearest alias is over 3 away.


def test_error_bars_are_carried_to_a_transformed_response():
    fit, (params, errors, _) = (
        sq.fit(i, D, model="log(y) = a + b*x", yerr="sqrt(y)"),
        rational_fit([i], np.log(D), yerr=D**-0.5),
    )
    assert listed(fit.params) + listed(fit.stderr) == close(params + errors, 1e-14)


def noise(seed, n):
    return np.random.default_rng(seed).normal(size=n)


def test_terms_that_swamp_y_in_rounding_are_no_fit():
    x, random = np.linspace(0, 10, 80), np.random.default_rng(5)
    ys = [
        5 / u * np.exp(-((x - 1 - 8 * u) ** 2) / 0.1) + 2 * random.normal(size=80) for u in random.uniform(0.3, 1, 600)
    ]
    model = {"model": "gaussian", "start": {"center": 1495.4, "sigma": 66.14}}
    table = sq.fit_groups(np.tile(x, 2), np.ravel(ys[430:432]), by=np.repeat([0, 1], 80), **model)
    assert table["r_squared"].to_list() == pytest.approx(
        [sq.fit(x, y, model="gaussian").r_squared for y in ys[430:432]]
    )


@pytest.mark.parametrize("options", [{}, {"start": {"period": 0.9}}, {"bounds": {"period": (0.89, 0.91)}}])
@pytest.mark.parametrize(
    "x", [np.arange(200_000) / 8, np.random.default_rng(0).uniform(0, 1000, 150)], ids=["even", "not"]
)
def test_a_sine_of_very_many_cycles(x, options):
    y = 12 + 0.3 * np.sin(2 * np.pi * x / 0.9) + 0.03 * noise(0, len(x))
    assert sq.fit(x, y, model="sine", **options).params["period"] == pytest.approx(0.9, 1e-4)


@pytest.mark.parametrize(
    "model", ["y = a + b*x + c*max(x - k, 0)", lambda x, a, b, c, k: a + b * x + c * np.maximum(x - k, 0)]
)
def test_a_knot_may_fall_on_a_row(model):
    x, y = np.arange(10.0), [0, 1, 2, 3, 4, 5.3, 5, 5, 5, 5]
    expected = np.linalg.lstsq(np.column_stack([x**0, x, np.maximum(x - 5, 0)]), y)[0]
    assert list(sq.fit(x, y, model=model).params.values()) == pytest.approx([*expected, 5], 1e-3)


@pytest.mark.parametrize("unit", [1e-10, 100, 1e12])
def test_an_amplitude_that_also_sets_the_rate(unit):
    x = np.linspace(0, 10, 80)
    y = 3 * np.exp(-np.exp(0.9 * (2 - x) + 1)) + 0.01 * noise(0, 80)
    fit = sq.fit(x * 1e9, y * unit, model="y = A*exp(-exp(mu/A*(lam - x) + 1))")
    assert fit.params["A"] == pytest.approx(3 * unit, 0.01)


@pytest.mark.parametrize("unit", [1e-10, 100, 1e12])
def test_a_power_of_a_ratio_in_any_unit(unit):
    x = np.linspace(3.2, 8, 25)
    fit = sq.fit(x * unit, 6.6 * ((3.4 / x) ** 12 - (3.4 / x) ** 6), model="y = 4*eps*((s/x)^12 - (s/x)^6)")
    assert (fit.params["eps"], abs(fit.params["s"]) / unit) == pytest.approx((1.65, 3.4))


def test_profile_limits_far_from_the_estimate():
    x = np.linspace(300, 330, 6)
    y = 1e13 * np.exp(-1e5 / 8.314 / x) + 1e-4 * noise(4, 6)
    fit = sq.fit(x, y, model="y = A*exp(-E/(8.314*x))")
    # A profile interval does not depend on how the parameter is written.
    logs = sq.fit(x, y, model="y = exp(a - E/(8.314*x))").conf_int()["a"]
    assert fit.conf_int()["A"] == pytest.approx(np.exp(logs), 1e-4)

    x = np.linspace(0, 9, 10)
    y = 10 / (1 + np.exp(-0.8 * (x - 8))) + 0.3 * noise(4, 10)
    fit = sq.fit(x, y, model="logistic")
    limit, ends = fit.rss * (1 + stats.t.ppf(0.975, 7) ** 2 / 7), fit.conf_int()
    # With its midpoint at infinity, a logistic curve is an exponential.
    assert sq.fit(x, y, model="exponential").rss < limit and ends["midpoint"][1] == np.inf
    assert sq.fit(x, y, model="exponential", fixed={"b": ends["rate"][0]}).rss == pytest.approx(limit)

    x = np.linspace(0, 10, 12)
    assert sq.fit(x, 3 * np.exp(-((x - 5) ** 2) / 2) + noise(3, 12) / 2, model="gaussian").conf_int()["sigma"][0] == 0


def test_curves_far_from_the_origin():
    years = np.arange(1900, 2021.0)
    fit = sq.fit(years, 5 * np.exp(-0.4 * (years - 1900)) + 1, model="decay-offset")
    assert fit.params == pytest.approx({"a": 5, "b": 0.4, "c": 1}) and "x - 1900" in fit.equation
    t = np.linspace(0, 600, 50)
    y = 5 * np.sin(t / 30) + 1 + 0.05 * noise(0, 50)
    near, far = (sq.fit(x, y, model="y = a*sin(w*x + p) + c") for x in (t, t + 1.7e9))
    assert (far.rss, far.params["w"]) == pytest.approx((near.rss, near.params["w"]), 1e-5)


@pytest.mark.parametrize("model", ["4pl", "logistic", "gaussian"])
def test_a_constant_has_no_shape(model):
    with pytest.raises(sq.FitError, match="y is constant"):
        sq.fit(np.arange(1.0, 9), np.full(8, 5), model=model)


def test_compare_measures_every_r_squared_about_the_mean():
    y = 3 + (x := np.linspace(1, 10, 30)) / 2 + 0.4 * noise(0, 30)
    table = sq.compare(sq.fit(x, y), sq.fit(x, y, intercept=False))
    assert table["r_squared"].to_list() == pytest.approx(list(1 - table["rss"] / (30 * y.var())))


def test_a_derived_value_that_is_only_rounding_is_refused():
    t = np.linspace(1, 10, 30)
    with pytest.raises(sq.FitError, match="cancel"):
        sq.fit(t + 1.7e9, (t - 5) ** 2 + noise(0, 30), degree=2).derive("intercept - x^2/(4*`x^2`)")


def test_a_formula_may_wrap_its_response():
    data = {"x": [1, 2, 3], "y": [3, 6, 9], "z": [1, 2, 3]}
    assert sq.fit(data=data, model="I(y - z) ~ x").slope == 2


@pytest.mark.parametrize("seed", [1, 6, 8, 10, 11])
@pytest.mark.parametrize(
    ("model", "curve", "offset", "unit"),
    [
        ("A*cos(w*x + p)*cos(v*x + q) + c", lambda x: np.cos(0.97 * x + 1.06) * np.cos(5.82 * x + 0.67), 0, 1),
        ("A*(sin(k*(x - m))/(k*(x - m)))^2 + c", lambda x: np.sinc(3 * (x - 4.7) / np.pi) ** 2, 500, 1),
        ("A*(q + (x - m)/g)^2/(1 + ((x - m)/g)^2) + c", lambda x: (2 * x - 6) ** 2 / (1 + (2 * x - 8) ** 2), 0, 1e6),
    ],
    ids=["beats", "diffraction", "fano"],
)
def test_compound_curves_in_awkward_units(model, curve, offset, unit, seed):
    x, errors = np.random.default_rng(seed).uniform(0, 10, 120), 0.02 * noise(seed, 120)
    assert sq.fit((x + offset) * unit, curve(x) + 1 + errors, model=model).rss <= errors @ errors


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_rate_that_also_sets_the_height(unit):
    x = np.linspace(0.1, 10, 50)
    assert sq.fit(x * unit, x * np.exp(-x), model="k*x*exp(-k*x)").params["k"] == pytest.approx(1 / unit)
