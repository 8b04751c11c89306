"""Least-squares means against R's emmeans, whose literals have 11 digits, and Tukey's distribution against SciPy."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import D, close, i, unbalanced, unbalanced_fit

import squarely as sq
from squarely.inference.terms.tukey import Tukey


def test_means_weigh_other_factors_equally_and_hold_covariates_as_emmeans_does():
    table = unbalanced_fit().means("a", level=0.9)
    assert table["a"].to_list() == ["p", "q", "r"]
    assert table["mean"].to_list() == close([13.486584752, 16.242123165, 15.287246481], 1e-10)
    assert table["stderr"].to_list() == close([0.37102814111, 0.38879291116, 0.46283833237], 1e-10)
    assert table["ci_low"].to_list() == close([12.861048203, 15.586636023, 14.50692213], 1e-10)


def test_pairs_have_tukeys_p_and_intervals():
    table = unbalanced_fit().means("a", pairs=True)
    assert table["pair"].to_list() == ["p - q", "p - r", "q - r"]
    assert table["difference"].to_list() == close([-2.7555384131, -1.8006617284, 0.95487668474], 1e-10)
    assert table["stderr"].to_list() == close([0.51100868697, 0.57046628436, 0.59060097087], 1e-10)
    # R's ptukey and qtukey are good to about 7 digits.
    assert table["p"].to_list() == close([1.1405139182e-05, 0.0085701207525, 0.2510421578], 1e-7)
    assert table["ci_low"].to_list() == close([-4.0017997198, -3.1919297735, -0.48549635876], 1e-7)


@pytest.mark.parametrize("factors", [("a", "b"), (["a", "b"],), ("a:b",), ("a, b",)])
def test_several_factors_give_a_mean_for_each_cell_with_the_fits_own_covariance(factors):
    table = unbalanced_fit(cov="hc3").means(*factors)
    assert table.select("a", "b").rows() == [(a, b) for b in "uv" for a in "pqr"]
    assert table["mean"].to_list()[2:5] == close([14.595928333, 13.43414173, 16.943845685], 1e-10)
    assert table["stderr"].to_list()[2:5] == close([0.57608593538, 0.75032841367, 0.33346177495], 1e-10)


def test_means_of_a_log_come_back_as_medians_and_pairs_as_ratios():
    fit = unbalanced_fit("log(y) ~ a + log(x)", weights=None)
    medians, ratios = (fit.means("a", pairs=pairs, scale="original") for pairs in (False, True))
    assert medians["median"].to_list() == close([13.605878342, 16.264678002, 15.063549138], 1e-10)
    assert medians["ci_low"].to_list() == close([12.891129517, 15.355651373, 14.097346089], 1e-10)
    assert ratios["ratio"].to_list() == close([0.83652921624, 0.90323191546, 1.0797374412], 1e-10)
    with pytest.raises(sq.DataError, match="difference of logs"):
        unbalanced_fit("sqrt(y) ~ a").means("a", pairs=True, scale="original")


def test_a_covariate_far_from_zero_costs_no_digits():
    far = unbalanced().with_columns(pl.col("x") + 10**6)
    near, shifted = (unbalanced_fit("y ~ a + x + I(x^2) + I(x^3)", data=data) for data in (unbalanced(), far))
    # The mean of x itself is rounded at 1e-10.
    assert shifted.means("a")["mean"].to_list() == close(near.means("a")["mean"].to_list(), 1e-10)


def test_what_is_not_a_factor_is_refused():
    with pytest.raises(sq.DataError, match=r"'x' is not one\. Choose from `a`, `b`"):
        unbalanced_fit().means("x")
    with pytest.raises(sq.DataError, match="It has none"):
        sq.fit(i, D).means("x")
    with pytest.raises(sq.FitError, match="linear model"):
        sq.fit(i, D, model="decay").means("x")


@pytest.mark.parametrize(("k", "df"), [(3, 1), (5, 2.5), (20, 10), (500, 900), (4, np.inf)])
def test_the_studentized_range_matches_scipy(k, df):
    tukey = Tukey(k, df)
    t = np.array([0.3, 3.5, tukey.quantile(0.99)])
    # SciPy integrates to 1e-11.
    assert tukey.pvalues(t) == pytest.approx(stats.studentized_range.sf(t * 2**0.5, k, df), rel=0, abs=1e-11)
    assert tukey.pvalues(t)[-1] == close(0.01, 1e-11)


@pytest.mark.parametrize("df", [1, 7, 10**6])
def test_the_range_of_two_is_students_t_far_into_the_tail(df):
    t = np.array([0, 1, 8, 30.0])
    assert Tukey(2, df).pvalues(t) == close(2 * stats.t.sf(t, df), 1e-9)


def test_a_column_of_two_values_has_means_even_in_an_equation():
    fit = unbalanced_fit("y = c + 3*d*flag + x/4")
    expected = fit({"flag": [0, 1], "x": unbalanced()["x"].mean()})
    assert fit.means("flag")["mean"].to_list() == close(list(expected), 1e-14)


def test_a_mean_that_needs_an_empty_cell_is_undefined_and_not_in_tukeys_family():
    fit = unbalanced_fit("y ~ a*b + x", weights=None, where="a != 'p' or b != 'v'")
    assert fit.means("a")["mean"].to_list() == close([np.nan, 16.151905926, 15.152152064], 1e-10)
    assert fit.means("a", pairs=True)["p"].to_list() == close([np.nan, np.nan, 0.12640595143], 1e-10)
    assert fit.means("a", "b", pairs=True)["p"].to_list()[:3] == close([0.032429837871, 0.50741594345, np.nan], 1e-7)
    assert fit.anova(2)["sum_sq"].to_list()[:4] == close(
        [27.043531495, 11.069599105, 20.653477505, 0.002022629788], 1e-9
    )
    with pytest.raises(sq.FitError, match=r"No row is in `a\[p\]:b\[v\]`"):
        fit.anova(3)


def test_a_computed_factor_is_averaged_and_tested_as_a_column_of_its_labels_would_be():
    months = pl.Series([1, 2, 11, 12] * 12)  # The mean date is in none of them.
    data = unbalanced().with_columns(d=pl.date(2020, months, pl.col("x")), m=months, high=pl.col("firm") > 5)
    computed = unbalanced_fit("y ~ a*month(d) + I(firm > 5)*x", data=data)
    plain = unbalanced_fit("y ~ a*C(m) + high*x", data=data)
    for own, other in (("a:I(firm>5)", "a:high"), ("month(d), firm > 5", "C(m), high")):
        assert computed.means(own)["mean"].to_list() == close(plain.means(other)["mean"].to_list(), 1e-12)
    for own, other in (("month(d)", "m"), ("I(firm > 5)", "high")):
        assert computed.test(own).p == close(plain.test(other).p, 1e-11)
