"""Fits that resist outliers."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import Y, close, i, listed

import squarely as sq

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


def test_ties_do_not_make_a_rank_fit_look_exact():
    old = np.arange(135, 147)
    low, high = sq.fit(old, old + (old == 137) - (old == 142), method="passing-bablok").predict(140).row(0)[3:5]
    assert low < 139.5 and high > 140.5
