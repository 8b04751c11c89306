"""Frames and arrays keep their meaning: categories, masks, zones, labels and units."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import REFERENCE, Y, close, i, listed, rational_fit

import squarely as sq

GROUPS = np.array([8, 4, 6, 4, 8, 6, 4, 8])


def test_categories_of_numbers_are_a_factor():
    fit = sq.fit(data=pd.DataFrame({"x": i, "g": pd.Categorical(GROUPS), "y": Y}), model="y ~ g + x")
    assert list(fit.params) == ["intercept", "g[6]", "g[8]", "x"]
    assert listed(fit.params) == close(rational_fit([1 * (GROUPS == 6), 1 * (GROUPS == 8), i], Y)[0])
    assert fit({"g": 8, "x": 0}) == close(fit.intercept + fit.params["g[8]"])


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference data are not beside this clone")
def test_cylinders_as_a_category_match_r():
    cars = pd.read_csv(REFERENCE / "r" / "mtcars.csv").astype({"cyl": "category"})
    params = sq.fit(data=cars, model="mpg ~ cyl + wt").params
    assert [round(params[name], 5) for name in ("cyl[6]", "cyl[8]")] == [-4.25558, -6.07086]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_truth_values_are_a_factor(frame):
    fit = sq.fit(data=frame({"x": i, "late": GROUPS == 8, "y": Y}), model="y ~ 0 + late + x")
    assert list(fit.params) == ["late[false]", "late[true]", "x"]


@pytest.mark.parametrize(
    "declare",
    [
        lambda words, order: pd.Series(pd.Categorical(words, order)),
        lambda words, order: pl.Series(words, dtype=pl.Enum(order)),
        lambda words, order: pa.array(pd.Categorical(words, order, ordered=True)),
    ],
)
def test_a_declared_order_sets_the_reference_level(declare):
    dose = declare(["high", "low", "mid", "low"] * 2, ["none", "low", "mid", "high"])
    assert list(sq.fit(data={"dose": dose, "y": Y}, model="y ~ dose").params) == [
        "intercept",
        "dose[mid]",
        "dose[high]",
    ]
