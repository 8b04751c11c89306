"""Frames and arrays keep their meaning: categories, masks, zones, labels and units."""

from zoneinfo import ZoneInfo

import dask.dataframe as dd
import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import pytz
import xarray as xr
from astropy.utils.masked import Masked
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


@pytest.mark.parametrize("zone", [ZoneInfo, pytz.timezone, dateutil.tz.gettz])
def test_every_librarys_zone_makes_new_times_local(zone):
    times = pd.Series(pd.date_range("2024-07-01", periods=8, freq="h", tz=zone("America/New_York")))
    assert sq.fit(times, i, per="hour")("2024-07-01 10:00") == 10
    assert sq.fit(xr.Dataset.from_dataframe(times.to_frame("t")).t, i, per="hour")("2024-07-01 10:00") == 10


def test_astropys_mask_is_a_mask():
    fit = sq.fit(i, Masked(np.where(i == 3, -999, Y), mask=i == 3))
    assert (fit.n_dropped, fit.slope) == (1, close(2.3732876712328767))


@pytest.mark.parametrize(
    "labelled", [xr.DataArray, lambda series: dd.from_pandas(series, npartitions=2, sort=False)], ids=["xarray", "dask"]
)
def test_labelled_columns_never_pair_by_position(labelled):
    x, y = pd.Series(i), pd.Series(Y)
    assert sq.fit(labelled(x), labelled(y)).slope == 100 / 42
    for backwards in (labelled(y[::-1]), y[::-1]):
        with pytest.raises(sq.DataError, match="which values pair up"):
            sq.fit(labelled(x), backwards)
