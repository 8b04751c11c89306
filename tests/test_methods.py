"""Resistant fits, errors in x, and honest standard errors."""

import itertools
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import W, Y, Z, cases, close, i, listed

import squarely as sq

EIX = "errors-in-x/expected.json"
WILD = np.where(i == 4, 100, Y)


def test_theil_sen_with_ties_and_small_integers():
    fit = sq.fit(i.astype("u1"), Y[::-1].astype("u1"), method="theil-sen")
    assert listed(fit.params) == close([19.732142857142857, -2.4642857142857143])
    assert "median(y - slope*x)" in " ".join(fit.summary().split())
    assert listed(sq.fit(i // 2, Y, method="theil-sen").params) == close([3.25, 4.8333333333333333])
    with pytest.raises(sq.FitError, match="constant"):
        sq.fit(np.full(7, 0.1), Y[:7], method="theil-sen")


def test_theil_sen_stores_no_pairs():
    x = np.arange(200_000)
    assert sq.fit(x, 2 * x + x % 7, method="theil-sen").slope == 2


@given(
    st.integers(0, 10**6),
    st.sampled_from([20, 700, 1500]),
    st.sampled_from([2, 5, 40, 10**9]),
    st.sampled_from([0, 1 / 3, -2.5]),
    st.sampled_from([0, 1.7e9]),
)
def test_theil_sen_agrees_with_all_pairs(seed, n, levels, slope, offset):
    random = np.random.default_rng(seed)
    x = 3.0 * random.integers(levels, size=n)
    y, level = slope * x + random.integers(levels, size=n) * (random.random(n) < 0.7), random.choice([0.8, 0.95])
    fit, expected = sq.fit(x + offset, y, method="theil-sen"), stats.theilslopes(y, x + offset, level)
    assert [fit.slope, *fit.conf_int(level)["slope"]] == close(
        [expected.slope, expected.low_slope, expected.high_slope]
    )


@pytest.mark.parametrize("method", ["huber", "robust"])
def test_zero_scale_is_no_error(method):
    for y in (3.0 * i + 2, np.where(i == 4, 100, 3.0 * i + 2)):
        assert listed(sq.fit(i, y, method=method).params) == [2, 3]


@pytest.mark.parametrize("method", ["huber", "robust", "theil-sen"])
def test_resistant_fits_ignore_offsets_and_units(method):
    fit = sq.fit(i, WILD, method=method)
    assert fit.details["downweighted"][0] == 4 and ": row" in fit.notes[-1]
    assert sq.fit(1.7e9 + i, WILD, method=method).slope == close(fit.slope, 1e-11)
    assert sq.fit(i, WILD * 1e-9, method=method).slope == close(fit.slope * 1e-9, 1e-11)
    assert sq.fit(i, np.where(i == 4, 1e18, Y), method=method).slope == close(fit.slope, 1e-9)


def test_huber_agrees_with_statsmodels():
    peer = sm.RLM(WILD, sm.add_constant(i)).fit(
        scale_est=lambda _, r: np.median(np.abs(r)) / 0.6745, tol=1e-14, maxiter=1000, conv="coefs"
    )
    assert listed(sq.fit(i, WILD, method="huber").params) == close(peer.params.tolist(), 1e-9)


def test_mm_withstands_a_third_of_the_rows_in_one_far_cluster():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 3))
    y = x @ [1, 2, 3] + random.normal(size=3000) / 10
    x[:1000], y[:1000] = x[:1000] / 10 + 20, -50
    assert listed(sq.fit(x, y, method="robust").params) == pytest.approx([0, 1, 2, 3], abs=0.01)  # 4 standard errors


def test_york_with_unit_errors():
    for x in (i, 1.0 * i):
        assert listed(sq.fit(x, Y, xerr=1, yerr=1).params) == close([2.1354819658571445, 2.4612908668979587], 1e-14)
    near, far = (sq.fit(x, Y, xerr=np.ones(8), yerr=np.ones(8)) for x in (i, 1e6 + i))
    assert [far.slope, far.stderr["slope"]] == close([near.slope, near.stderr["slope"]])
    assert listed(sq.fit(i, Y, method="deming").params) == close(listed(near.params), 1e-14)
    assert listed(sq.fit(i, Y, xerr=1.0 * (i > 0), yerr=1).params) == close(
        [2.7340088775376651, 2.3424066948879811], 1e-14
    )


@pytest.mark.parametrize("options", [{"xerr": 1, "yerr": 1}, {"method": "deming"}])
def test_a_vertical_line_is_refused(options):
    with pytest.raises(sq.FitError, match="vertical"):
        sq.fit([-1, 1, -1, 1], [-3, -3, 3, 3], **options)


def test_york_with_correlated_errors_minimises_chi_square():
    sx, sy, r = 0.2 + Z / 10, W**-0.5, np.linspace(-0.8, 0.8, 8)
    peer = optimize.least_squares(
        lambda p: (Y - p[0] - p[1] * i) / np.sqrt(sy**2 + (p[1] * sx) ** 2 - 2 * p[1] * r * sx * sy),
        [0, 2],
        "3-point",
        xtol=1e-15,
        ftol=1e-15,
        gtol=1e-15,
    )
    fit = sq.fit(i, Y, xerr=sx, yerr=sy, corr=r)
    assert [*listed(fit.params), fit.chi_squared] == close([*peer.x, 2 * peer.cost], 1e-7)


@pytest.mark.parametrize("case", cases(EIX, "york"))
def test_york_references(case):
    errors = {f"{axis}err": case.get(f"{axis}_sd") or f"1/sqrt({case[f'{axis}_weight']})" for axis in "xy"}
    fit, known = sq.fit(case["x"], case["y"], data=case["file"], **errors), case["computed"]
    ours = [
        *listed(fit.params),
        *listed(fit.stderr),
        fit.cov[0, 1],
        fit.chi_squared,
        fit.residual_sd**2,
        fit.chi_squared_pvalue,
    ]
    assert ours == close(
        [
            known[k]
            for k in ("intercept", "slope", "intercept_se", "slope_se", "covariance", "chi_squared", "mswd", "p")
        ],
        1e-13,
    )


@pytest.mark.parametrize("case", cases(EIX, "deming") + cases(EIX, "passing_bablok"))
def test_method_comparison_references(case):
    ratio, known = case.get("variance_ratio_y_over_x"), case["computed"]
    fit = sq.fit(
        case["x"], case["y"], data=case["file"], method="deming" if ratio else "passing-bablok", variance_ratio=ratio
    )
    ours = [*listed(fit.params), *fit.conf_int()["intercept"], *fit.conf_int()["slope"]]
    assert ours == close([known["intercept"], known["slope"], *known["intercept_ci"], *known["slope_ci"]], 1e-12)
    assert ratio or fit.details["slopes_used"] == known["slopes_used"]


@pytest.mark.parametrize("n", [30, 400])
def test_passing_bablok_judges_ties_as_typed(either_path, n):
    random = np.random.default_rng(n)
    x = random.integers(10, 40, n)
    y = x + random.integers(-6, 7, n)
    slopes = [
        Fraction(d - b, c - a) if c != a else math.copysign(math.inf, d - b)
        for (a, b), (c, d) in itertools.combinations(zip(x.tolist(), y.tolist()), 2)
        if (a, b) != (c, d)
    ]
    slopes = sorted(slope for slope in slopes if slope != -1)
    offset, count = sum(slope < -1 for slope in slopes), len(slopes)
    low = round((count - stats.norm.ppf(0.975) * math.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    fit = sq.fit(x / 10, y / 10, method="passing-bablok")
    expected = [
        (slopes[(count - 1) // 2 + offset] + slopes[count // 2 + offset]) / 2,
        slopes[low + offset - 1],
        slopes[count - low + offset],
    ]
    assert [fit.slope, *fit.conf_int()["slope"]] == close(list(map(float, expected)))


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        *(({"cov": f"hc{k}"}, {"cov_type": f"HC{k}"}) for k in range(4)),
        ({"cov": "hac", "lags": 2}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}),
        ({"cluster": i // 2}, {"cov_type": "cluster", "cov_kwds": {"groups": i // 2}}),
    ],
)
def test_sandwich_agrees_with_statsmodels(options, theirs):
    peer = sm.OLS(Y, sm.add_constant(np.column_stack([i, Z]))).fit(**theirs)
    assert sq.fit([i, Z], Y, **options).cov.ravel().tolist() == close(peer.cov_params().ravel().tolist(), 1e-11)
    assert sq.fit([i + 1.7e9, Z], Y, **options).stderr["x1"] == close(peer.bse[1], 1e-11)


def test_ar1_maximises_the_restricted_likelihood():
    random, t = np.random.default_rng(3), np.arange(60)
    y, x = t / 10 + np.convolve(random.normal(size=60), 0.6**t)[:60], sm.add_constant(t)

    def gls(rho):
        return sm.GLS(y, x, sigma=rho ** np.abs(t - t[:, None])).fit()

    def deviance(rho):
        peer = gls(rho)
        return 58 * math.log(peer.ssr) + 59 * math.log(1 - rho**2) - np.linalg.slogdet(peer.normalized_cov_params)[1]

    rho = optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-10}).x
    fit = sq.fit(t, y, method="ar1")
    assert [fit.details["rho"], *listed(fit.params), *listed(fit.stderr), fit.log_likelihood] == close(
        [rho, *gls(rho).params, *gls(rho).bse, gls(rho).llf], 1e-6
    )


@pytest.mark.parametrize(
    "options",
    [
        {"method": "theil-sen", "degree": 2},
        {"method": "theil-sen", "weights": W},
        {"method": "deming", "intercept": False},
        {"method": "robust", "cov": "hc3"},
        {"xerr": 1},
        {"xerr": 1, "yerr": 1, "method": "huber"},
        {"variance_ratio": 2},
        {"lags": 2},
        {"cov": "hc3", "cluster": i // 2},
        {"cov": "hc9"},
        {"method": "lasso"},
        {"model": "exponential", "method": "ar1"},
        {"model": "exponential", "degree": 2},
        {"model": "exponential", "xerr": 1, "yerr": 1},
        {"corr": 0.5},
        {"start": {"k": 1}},
    ],
)
def test_a_combination_with_no_meaning_is_refused(options):
    with pytest.raises(sq.DataError):
        sq.fit(data=pl.DataFrame({"x": i, "y": Y}), **options)


def test_ties_do_not_make_a_rank_fit_look_exact():
    old = np.arange(135, 147)
    low, high = sq.fit(old, old + (old == 137) - (old == 142), method="passing-bablok").predict(140).row(0)[3:5]
    assert low < 139.5 and high > 140.5


def test_a_jackknife_that_loses_its_slope_is_undefined():
    assert math.isnan(sq.fit([1, 1, 1, 1, 1, 2], [1, 1.1, 1.2, 1.3, 1.4, 2], method="deming").stderr["slope"])
