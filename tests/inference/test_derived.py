"""Quantities derived from the parameters, and their uncertainty."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from support import D, W, Y, close, i, normal_noise

import squarely as sq

T = stats.t(6).ppf(0.975)


def test_a_derived_value_that_is_only_rounding_is_refused():
    t = np.linspace(1, 10, 30)
    with pytest.raises(sq.FitError, match="cancel"):
        sq.fit(t + 1.7e9, (t - 5) ** 2 + normal_noise(0, 30), degree=2).derive("intercept - x^2/(4*`x^2`)")


def test_derive():
    b, error = 0.50191995881220217, 0.0041951394222964243
    half_life = sq.fit(i, D, model="decay").derive("half_life = log(2)/b")
    value, spread = np.log(2) / b, np.log(2) / b**2 * error
    assert list(half_life[1:5]) == close([value, spread, value - T * spread, value + T * spread], 1e-11)
    assert str(half_life) == "half_life = 1.381 ± 0.012 (95% interval 1.353 to 1.409)"
    peer = sm.WLS(Y, sm.add_constant(i), W).fit().t_test([1, 3])
    assert sq.fit(1e6 + i, Y, weights=W).derive("intercept + 1000003*slope").stderr == close(peer.sd.item(), 1e-9)
    with pytest.raises(sq.DataError, match="`k` is not a parameter"):
        sq.fit(i, Y).derive("1/k")
