import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import squarely as sq

RANDOM = np.random.default_rng(2)
TIMES = pd.date_range("2001-01-01", periods=30, freq="MS")
VALUES = RANDOM.normal(size=(30, 3, 4)) + 0.1 * np.arange(30)[:, None, None]
VALUES[:, 0, 0], VALUES[::4, 1, 2] = np.nan, np.nan
COORDS = {
    "time": TIMES,
    "y": [10, 20, 30],
    "lat": (("y", "x"), RANDOM.normal(size=(3, 4)), {"units": "degrees_north"}),
    "age": ("time", np.arange(30) / 4),
    "lag": ("time", TIMES - TIMES[0]),
    "depth": 5.0,
}
CUBE = xr.DataArray(VALUES, COORDS, ("time", "y", "x"), "sst")
ERRORS = CUBE.copy(data=RANDOM.uniform(1, 2, VALUES.shape))


def test_trends_match_xarray_and_keep_their_coordinates():
    found, peer = sq.fit_groups("age", CUBE), CUBE.swap_dims(time="age").polyfit("age", 1, cov=True)

    assert list(found) == ["n", "intercept", "intercept_se", "slope", "slope_se", "r_squared", "status"]
    np.testing.assert_allclose(found.slope, peer.polyfit_coefficients.sel(degree=1), rtol=1e-11)
    np.testing.assert_allclose(found.slope_se[2], np.sqrt(peer.polyfit_covariance[0, 0, 2]), rtol=1e-11)
    assert found.coords.identical(CUBE.isel(time=0, drop=True).coords)
    assert (found.n[0, 0], found.status[0, 0], found.status[0, 1]) == (0, "too few rows: 2 needed", "ok")


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ("time", {"per": "year"}),
        ("lag", {"degree": 2}),
        (["time", "age"], {}),
        ("time", {"model": "sst ~ time + season(time, 2)"}),
        ("time", {"where": "age > 1", "weights": "1 + age"}),
        ("time", {"model": "sst ~ ns(time, 3) + weekday(time)"}),
        ("age", {"cov": "hac", "lags": 2}),
        ("age", {"method": "theil-sen"}),
    ],
)
def test_a_pixel_has_its_own_fit(x, options):
    pixel = sq.fit_groups(x, CUBE, **options).isel(y=1, x=2)
    fit = sq.fit(x, "sst", data=CUBE[:, 1, 2].to_dataframe().reset_index(), **options)

    assert {name: pixel[name] for name in fit.params} == dict(fit.params)
    np.testing.assert_allclose([pixel[f"{name}_se"] for name in fit.params], list(fit.stderr.values()), rtol=1e-15)


def test_the_clock_is_in_the_attributes_and_limits_and_quantities_are_variables():
    found = sq.fit_groups("time", CUBE, per="year", level=0.9, derive=["end = intercept + 2*slope"])
    fit = sq.fit(TIMES, VALUES[:, 1, 2], per="year")

    assert found.attrs == {"per": "year", "origin": "2001-01-01"}
    assert (found.slope_low[1, 2], found.slope_high[1, 2]) == pytest.approx(fit.conf_int(0.9)["slope"], rel=1e-13)
    assert found.end_se[1, 2] == pytest.approx(fit.derive("intercept + 2*slope").stderr, rel=1e-13)


@pytest.mark.parametrize("order", [("y", "time", "x"), ("x", "y", "time")])
def test_the_fitted_dimension_may_be_anywhere(order):
    moved = CUBE.transpose(*order)
    moved = moved.copy(data=np.ascontiguousarray(moved))

    assert sq.fit_groups("time", moved).transpose("y", "x").identical(sq.fit_groups("time", CUBE))


def test_a_parameter_gives_way_to_a_coordinate_of_its_name():
    found = sq.fit_groups("age", CUBE.rename(lat="slope"))

    assert list(found)[3:5] == ["slope_fit", "slope_fit_se"]
    assert (found.slope == CUBE.lat).all()


def test_one_series_and_no_series_are_cubes_too():
    assert sq.fit_groups("age", CUBE[:, 1, 1]).slope == sq.fit(CUBE.age.values, VALUES[:, 1, 1]).slope
    assert sq.fit_groups("time", CUBE).slope[1, 1] == sq.fit(CUBE.time, CUBE[:, 1, 1]).slope
    assert sq.fit_groups("age", CUBE[:, :0]).slope.shape == (0, 4)


@pytest.mark.parametrize("option", ["weights", "yerr"])
@pytest.mark.parametrize("errors", [ERRORS.T, ERRORS.isel(x=0, y=0, drop=True), ERRORS.isel(time=0, drop=True)])
def test_weights_and_errors_are_broadcast_by_name(option, errors):
    pixel = sq.fit_groups("age", CUBE, **{option: errors}).isel(y=1, x=2)
    own = errors.broadcast_like(CUBE).isel(y=1, x=2).values
    fit = sq.fit(CUBE.age.values, VALUES[:, 1, 2], **{option: own})

    assert (pixel.slope, pixel.slope_se) == (fit.slope, pytest.approx(fit.stderr["slope"], rel=1e-15))


def test_where_may_differ_by_pixel():
    assert sq.fit_groups("age", CUBE, where=CUBE > 0).identical(sq.fit_groups("age", CUBE.where(CUBE > 0)))
    assert sq.fit_groups("age", CUBE, where=CUBE.age > 1).identical(sq.fit_groups("age", CUBE[5:]))


@pytest.mark.parametrize("chunks", [{"time": 7}, {"y": 1, "x": 3}, {"time": 1, "x": 2}])
def test_a_chunked_cube_stays_lazy_and_gives_the_same_numbers(chunks):
    def refuse(*_, **__):
        raise AssertionError("It was computed.")

    options = {"weights": ERRORS, "level": 0.95}
    with dask.config.set(scheduler=refuse):
        lazy = sq.fit_groups("time", CUBE.chunk(chunks), **options)

    assert lazy.compute().identical(sq.fit_groups("time", CUBE, **options))


def test_named_curves_are_fitted_too():
    rates = xr.DataArray(RANDOM.uniform(0.3, 0.9, (3, 5)), dims=("y", "x"))
    cube = 5 * np.exp(-rates * CUBE.age) + RANDOM.normal(0, 0.01, (3, 5, 30))
    cube[0, 0] = np.nan
    found, fit = sq.fit_groups("age", cube, model="exponential"), sq.fit(CUBE.age, cube[2, 3], model="exponential")

    assert {name: found[name][2, 3].item() for name in fit.params} == pytest.approx(dict(fit.params), rel=1e-8)
    assert found.status[0, 0] == "too few rows: 2 needed"


def test_a_weak_curve_has_the_same_status_in_any_chunk():
    noise = np.random.default_rng(3).normal(0, 1, (30, 26))
    cube = CUBE.age * 0 + xr.DataArray(5 + noise, dims=("time", "pixel"))
    cube[:, 0] = 5 + 0.135 * CUBE.age + np.resize([1, -1, -1, 1], 30) * 0.6  # significant alone, but not among so many
    whole, chunked = (sq.fit_groups("age", each, model="exponential") for each in (cube, cube.chunk(pixel=13)))

    assert sq.fit_groups(CUBE.age.values, cube.values, model="exponential")["status"][0] != whole.status[0] == "ok"
    assert (chunked.status == whole.status).all()
    np.testing.assert_allclose(chunked.b, whole.b, atol=1e-8)


def test_one_fit_of_a_cube_is_pointed_to_fit_groups():
    with pytest.raises(sq.DataError, match="Only `fit_groups`"):
        sq.fit("time", CUBE)


def test_dates_of_another_calendar_are_refused():
    date = type("Datetime360Day", (), {"__module__": "cftime._cftime"})

    with pytest.raises(sq.DataError, match="convert_calendar"):
        sq.fit_groups("day", CUBE.assign_coords(day=("time", [date() for _ in TIMES])))


def test_x_may_only_name_the_dimension():
    np.testing.assert_allclose(sq.fit_groups("time", CUBE[:, 1:], model="sst ~ 1").intercept, CUBE[:, 1:].mean("time"))
    assert sq.fit_groups("time", CUBE, model="sst ~ age").identical(sq.fit_groups("age", CUBE))


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ("date", CUBE, {}, "dimensions or coordinates"),
        ("lat", CUBE, {}, "one dimension"),
        ("time", CUBE.to_dataset(), {}, "Choose one variable"),
        ("time", CUBE.astype(complex), {}, "real numbers"),
        ("time", CUBE, {"by": "y"}, "no meaning"),
        ("time", CUBE, {"where": "sst > 0"}, "as a DataArray"),
        ("time", CUBE, {"weights": ERRORS[1:]}, "coordinates of `weights` and y differ"),
        ("time", CUBE, {"weights": np.ones(4)}, "shape"),
        ("time", CUBE.chunk(), {"derive": ["a = slop"]}, "slop"),
    ],
)
def test_what_cannot_be_meant_is_refused_at_once(x, y, options, message):
    with pytest.raises(sq.DataError, match=message):
        sq.fit_groups(x, y, **options)
