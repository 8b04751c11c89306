"""Tests of terms, against R's car and sandwich. The literals have 11 digits."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import D, close, i, unbalanced, unbalanced_fit

import squarely as sq

# linearHypothesis's chi-square, for all the coefficients with a in them, and for those of a:x.
WALD = {
    "classical": ({}, 35.000580195, 5.4727591297),
    "known": ({"weights": None, "yerr": "1/sqrt(w)"}, 148.53126925, 23.224639571),
    "ycov": ({"weights": None, "ycov": np.diag(1 / unbalanced()["w"].to_numpy())}, 148.53126925, 23.224639571),
    "hc0": ({"cov": "hc0"}, 71.178608957, 13.167602339),
    "hc1": ({"cov": "hc1"}, 56.349732091, 10.424351852),
    "hc2": ({"cov": "hc2"}, 53.636587407, 9.6234054575),
    "hc3": ({"cov": "hc3"}, 39.53540237, 6.9225581876),
    "hac": ({"cov": "hac", "lags": 2}, 95.054509148, 14.236270559),
    "cluster": ({"cluster": "firm"}, 44.453417274, 6.6120910349),
}


def chi_square(tested):
    return tested.statistic * (tested.df[0] if tested.distribution == "F" else 1)


@pytest.mark.parametrize(("options", "factor", "interaction"), WALD.values(), ids=WALD)
def test_factors_and_interactions_are_tested_with_the_fits_own_covariance(options, factor, interaction):
    fit = unbalanced_fit(**options)
    assert [chi_square(fit.test("a")), chi_square(fit.test("x:a"))] == close([factor, interaction], 1e-10)
    for kind in (2, 3):
        last = fit.anova(kind).row(-2, named=True)
        assert (last["term"], 2 * last["f"], last["p"]) == (
            "a:x",
            close(interaction, 1e-10),
            close(fit.test("a:x").p, 1e-12),
        )


@pytest.mark.parametrize("method", ["ar1", "huber", "robust"])
def test_a_methods_covariance_gives_walds_statistic(method):
    fit = unbalanced_fit("y ~ a + x", weights=None, method=method)
    b, v = np.array(list(fit.params.values()))[1:3], fit.cov[1:3, 1:3]
    assert [fit.test("a").statistic, fit.anova(2)["f"][0]] == close([b @ np.linalg.solve(v, b) / 2] * 2, 1e-12)


def test_types_2_and_3_match_car_with_weights():
    second, third = (unbalanced_fit().anova(type=kind) for kind in (2, 3))
    assert third["term"].to_list() == ["intercept", "a", "b", "x", "flag", "a:b", "a:x", "Residuals"]
    assert second["df"].to_list() == [2, 1, 1, 1, 2, 2, 38]
    shared = [0.17141560923, 11.660915602, 23.224639571, 161.25984769]
    assert second["sum_sq"].to_list() == close([110.12846712, 13.158066506, 26.245351712, *shared], 1e-10)
    assert second["p"].to_list()[:3] == close([5.0671868522e-05, 0.086308481758, 0.017395184537], 1e-10)
    assert third["sum_sq"].to_list() == close([3590.4929832, 26.816116088, 16.87462762, 26.889605302, *shared], 1e-10)


def test_a_sandwich_gives_walds_tests_and_no_sums_of_squares():
    second, third = (unbalanced_fit(cov="hc3").anova(kind) for kind in (2, 3))
    assert second["f"].to_list()[:3] == close([15.522394104, 4.4741157559, 26.561145308], 1e-10)
    assert third["f"].to_list()[:4] == close([926.18624374, 2.5928006818, 3.7232809475, 4.7355271927], 1e-10)
    assert second["sum_sq"].is_nan().all()


def test_type_3_has_sum_contrasts_in_a_nested_model():
    table = unbalanced_fit("y ~ a + a:b", weights=None).anova(3)
    assert table["sum_sq"].to_list() == close([9780.18822, 60.991902291, 16.852818041, 124.18181818], 1e-10)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.permutations("pqr"), st.permutations(["a", "b", "x"]), st.sampled_from([2, 3]))
def test_neither_the_reference_level_nor_the_order_of_terms_matters(levels, order, kind):
    def tests(fit):
        return {frozenset(row["term"].split(":")): row["f"] for row in fit.anova(kind).to_dicts()}

    renamed = unbalanced().with_columns(pl.col("a").replace(list("pqr"), levels))
    changed = unbalanced_fit(f"y ~ {'*'.join(order)}", data=renamed, cov="hc1")
    assert tests(changed) == close(tests(unbalanced_fit("y ~ a*b*x", cov="hc1")), 1e-9)


def test_a_colon_in_a_name_is_not_an_interaction():
    table = unbalanced_fit("y ~ x + `x:w`", data=unbalanced().with_columns(pl.col("firm").alias("x:w"))).anova(2)
    assert table["f"].to_list() == close(unbalanced_fit("y ~ x + firm").anova(2)["f"].to_list())


def test_too_few_clusters_leave_a_test_undefined():
    assert np.isnan(unbalanced_fit(cluster="b").anova(2)["p"][0])


def test_other_types_and_curves_are_refused():
    with pytest.raises(sq.DataError, match="1, 2 or 3, not 'II'"):
        unbalanced_fit().anova("II")
    with pytest.raises(sq.FitError, match="type 2 or 3"):
        unbalanced_fit(cov="hc1").anova()
    with pytest.raises(sq.FitError, match="use test"):
        sq.fit(i, D, model="decay").anova(2)


def test_the_flags_answer_for_a_file_and_for_its_saved_fit_and_in_the_report(cli, tmp_path):
    data, saved, report = (tmp_path / name for name in ("rows.csv", "fit.json", "report.html"))
    unbalanced().write_csv(data)
    asked = ("--anova", 2, "--means", "a", "--pairs", "--json")
    model = ("--model", "y ~ a*b + a*x + flag", "--weights", "w", "--no-check")
    for run in (cli("fit", data, *model, "--save", saved, "--report", report, *asked), cli("predict", saved, *asked)):
        shown = json.loads(run.out)
        assert shown["anova"]["rows"][0]["sum_sq"] == close(110.12846712, 1e-10)
        assert shown["means"][0]["means"][0]["mean"] == close(13.486584752, 1e-10)
        assert shown["means"][0]["pairs"][2]["p"] == close(0.2510421578, 1e-9)
    page = report.read_text()
    assert "Type 2" in page and "Type 1" not in page and "Tukey" in page and "--anova 2 --means a --pairs" in page
    assert "belongs to --means" in cli("predict", saved, "--pairs").err
    assert "single fit" in cli("fit", data, "-x", "x", "-y", "y", "--by", "a", "--anova", 2).err


@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}])
def test_absorbing_a_factor_leaves_the_other_terms_tests_as_they_were(kind, options):
    absorbed, plain = (unbalanced_fit(f"y ~ a*b + x {last}", **options).anova(kind) for last in ("| firm", "+ C(firm)"))
    plain = plain.filter(pl.col("term").is_in(absorbed["term"].to_list()))
    assert absorbed["df"].to_list() == plain["df"].to_list()
    assert absorbed["p"].to_list() == close(plain["p"].to_list(), 1e-10)


def test_a_term_is_tested_by_the_name_that_the_formula_gave_it_or_by_its_column():
    fit = unbalanced_fit("y ~ C(a, ref='q')*b + ns(x, 3)")
    f = dict(fit.anova(2).select("term", "f").rows())
    assert fit.test("C(a, ref='q'):b").statistic == close(f["a:b"], 1e-12)
    assert [fit.test(name).statistic for name in ("ns(x,3)", "x")] == close([f["ns(x, 3)"]] * 2, 1e-12)


def test_type_2_is_refused_where_empty_cells_confound_one_interaction_with_another():
    # Outside level p, flag repeats b.
    rows = unbalanced().with_columns(flag=pl.when(pl.col("a") == "p").then("flag").otherwise(pl.col("b") == "v"))
    with pytest.raises(sq.FitError, match=r"one interaction at most.*No row is in"):
        unbalanced_fit("y ~ a*b*C(flag)", data=rows).anova(2)
