"""Calibration, derived quantities and the scikit-learn adapter."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import D, W, Y, Z, close, i, rational_fit

import squarely as sq
from squarely.present.text import plus_minus
from squarely.sklearn import LeastSquares

T = stats.t(6).ppf(0.975)


@pytest.mark.parametrize("m", [1, 3])
def test_inverse_of_a_line_is_the_textbook_error_and_fiellers_interval(m):
    peer = sm.OLS(Y, sm.add_constant(i)).fit()
    (a, b), s = peer.params, np.sqrt(peer.scale)
    x = (14 - a) / b
    error = s / b * np.sqrt(1 / m + 1 / 8 + (x - 3.5) ** 2 / 42)
    k = (T * s / b) ** 2
    ends = np.sort(np.roots([1 - k / 42, -2 * (x - 3.5), (x - 3.5) ** 2 - k * (1 / m + 1 / 8)])) + 3.5
    fit = sq.fit(i, Y)
    for table in (fit.inverse(14, replicates=m), fit.inverse([[13, 14, 15] if m == 3 else [14]])):
        assert list(table.row(0)[1:5]) == close([x, error, *ends], 1e-12)
    assert sq.fit(1.7e9 + i, Y).inverse(14, replicates=m)["stderr"][0] == close(
        error, 1e-7
    )  # x itself has no more digits there


def test_inverse_of_a_weighted_line():
    x = i + 1.0
    peer, fit = sm.WLS(Y, sm.add_constant(x), 1 / x**2).fit(), sq.fit(x, Y, weights="1/x^2")
    _, found, error, low, high, *_ = fit.inverse(10).row(0)
    assert error == close(peer.get_prediction([1, found], weights=found**-2).se_obs[0] / peer.params[1], 1e-11)
    ends = [
        peer.get_prediction([1, end], weights=end**-2).conf_int(obs=True)[0, side]
        for end, side in ((low, 1), (high, 0))
    ]
    assert ends == close([10, 10], 1e-11)
    unknown = sq.fit(x, Y, weights=1 / x**2)
    assert "weight" in unknown.inverse(10)["status"][0] and unknown.inverse(10, weights=found**-2)["stderr"][
        0
    ] == close(error, 1e-11)


def test_inverse_of_a_curve():
    fit = sq.fit(i, D, model="decay")
    table, (a, b) = fit.inverse([50, 1, 200, -5, None]), fit.params.values()
    assert table["x"].to_list()[:3] == close([np.log(a / y) / b for y in (50, 1, 200)], 1e-12)
    assert table["extrapolated"].to_list()[:3] == [False, True, True]
    assert [status.partition(":")[0] for status in table["status"]] == ["ok", "flat", "ok", "out of reach", "missing"]
    assert table["ci_low"][0] == close(
        optimize.brentq(lambda x: fit.predict(x)["pi_low"][0] - 50, 0, 7, xtol=1e-14), 1e-11
    )


def test_flat_and_two_valued_answers_are_named():
    assert sq.fit(i, Z).inverse(2)["status"][0].startswith("flat")
    for fit, words in (
        (sq.fit(i, 0 * i + 2), "flat"),
        (sq.fit(i, (i - 3.2) ** 2, degree=2), "two-valued"),
        (sq.fit([i, Z], Y), "one predictor"),
    ):
        with pytest.raises(sq.FitError, match=words):
            fit.inverse(2)


def test_inverse_of_dates_and_of_the_ends():
    assert str(sq.fit(np.datetime64("2024-02-26") + i, 2 * i).inverse(5)["x"][0]) == "2024-02-28 12:00:00"
    assert sq.fit(i, 2 * i + 1).inverse([1, 15]).select("x", "extrapolated").rows() == [(0, False), (7, False)]


def test_standards_and_limits():
    fit = sq.fit(i, Y)
    back = (Y - 29 / 12) * 0.42
    assert fit.standards()["error_percent"].to_list() == close([np.nan, *(100 * (back - i)[1:] / i[1:])], 1e-11)
    assert list(fit.detection_limits()[:2]) == close([k * fit.residual_sd * 0.42 for k in (3.3, 10)], 1e-12)
    weighted = sq.fit(i + 1, Y, weights="1/x^2")
    assert weighted.detection_limits().lod == close(3.3 * weighted.stderr["intercept"] / weighted.slope, 1e-12)
    assert "intercept" in weighted.detection_limits().method and "ICH" in fit.detection_limits().method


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


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (429.31, 14.2, "429 ± 14"),
        (12345.6, 996, "12300 ± 1000"),
        (-0.001, 0.25, "0.00 ± 0.25"),
        (6.6261e-34, 1.2e-37, "6.6261e-34 ± 0.0012e-34"),
        (2.5, 0, "2.5 ± 0"),
    ],
)
def test_results_print_rounded_to_their_uncertainty(value, error, text):
    assert plus_minus(value, error) == text


def test_check_estimator():
    results = check_estimator(LeastSquares(), on_skip=None)
    assert len(results) > 40 and {result["status"] for result in results} <= {"passed", "skipped"}


def test_pipelines_grid_searches_and_collinear_features():
    x = np.linspace(-3, 3, 60)[:, None]
    search = GridSearchCV(make_pipeline(StandardScaler(), LeastSquares()), {"leastsquares__degree": [1, 2, 6]}).fit(
        x, x[:, 0] ** 2 + np.sin(99 * x[:, 0]) / 9
    )
    assert search.best_params_ == {"leastsquares__degree": 2}
    model = LeastSquares().fit(np.column_stack([i, 2 * i, Z]), Y, sample_weight=W)
    c, a, b = rational_fit([i, Z], Y, weights=W)[0]
    assert [model.intercept_, *model.coef_] == close([c, a, 0, b]) and model.dropped_ == [1]


def test_a_rule_for_yerr_carries_over_to_a_transformed_response():
    x = np.arange(1, 21.0)
    y = 2 * x**0.8 * np.exp(0.03 * np.random.default_rng(0).normal(size=20))
    ruled, logged = (
        sq.fit(x, y, model="log(y) = a + b*log(x)", yerr="0.03*y"),
        sq.fit(x, np.log(y), model="logarithmic", yerr=0.03),
    )
    assert ruled.inverse([2.0])["ci_low"][0] == pytest.approx(logged.inverse([2.0])["ci_low"][0])
    assert ruled.predict([4])["pi_high"][0] == pytest.approx(logged.predict([4])["pi_high"][0])
