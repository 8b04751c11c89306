"""A short job through each library that Squarely depends on. `make test-oldest` runs these at the lower bounds."""

import datetime as dt
from importlib import import_module

import numba
import polars as pl
import pytest
from support import EXAMPLES, Y, Z, close, csv_rows, i, listed, rational_fit

import squarely as sq
from squarely.kernels import lanes, machine

LINE = rational_fit([i], Y)[0]
FRAME = pl.DataFrame({"x": i, "y": Y, "z": Z, "half": list("aaaabbbb")})


def test_the_command_line_helps_and_fits_a_file_in_a_code_page(cli, write):
    assert "-h, --help" in cli("fit", "--help").out
    path = write(("durée;y\n" + csv_rows(i, Y, delimiter=";").replace(".", ",")).encode("cp1252"))
    assert "y = 2.41667 + 2.38095*durée" in cli("fit", path, "--at", 1, "--at", 2).out


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ipc", "write_ndjson"])
def test_polars_reads_and_groups_each_format(writer, tmp_path):
    getattr(FRAME, writer)(tmp_path / "data")
    assert sq.fit_groups("x", "y", by="half", data=tmp_path / "data")["slope"].to_list() == [2.2, 2.6]


def test_polars_reads_dates():
    days = [f"{dt.date(2024, 3, 1 + day):%d %b %Y}" for day in range(8)]
    assert sq.fit(data="day,y\n" + csv_rows(days, Y)).slope == close(LINE[1])


def test_a_workbook_is_written_filled_and_read(cli, tmp_path):
    FRAME.select("x", "y").extend(pl.DataFrame({"x": [8], "y": [None]})).write_excel(tmp_path / "gap.xlsx")
    assert cli("fill", tmp_path / "gap.xlsx", "-x", "x", "-y", "y", "-o", tmp_path / "filled.xlsx").status == 0
    filled = sq.fit("x", "y", data=tmp_path / "filled.xlsx")
    assert filled.n == 9 and listed(filled.params) == close(LINE, 1e-14)  # A sheet keeps 15 digits.


def test_numba_compiles_arithmetic_on_vectors():
    def sum_of_squares(buffer):
        values = lanes.lanes(buffer, lanes.WIDTH)[0, 0]
        return lanes.total(values * values)

    import_module("squarely.kernels.vectors")
    assert numba.njit(sum_of_squares)(Y[None].copy()) == sum(Y * Y)


def test_scipy_reads_a_curve_backwards():
    fit = sq.fit(i, i**2 + i + (-1.0) ** i / 10, degree=2)
    assert fit.inverse(fit(3.5))["x"][0] == close(3.5, 1e-12)


def test_formulaic_codes_a_factor():
    fit = sq.fit(model="y ~ x + C(half)", data=FRAME)
    assert sorted(listed(fit.params)) == close(sorted(rational_fit([i, i // 4], Y)[0]))


def test_a_report_holds_a_figure(cli, tmp_path):
    assert cli("fit", EXAMPLES / "cars.csv", "--report", tmp_path / "report.html").status == 0
    assert "data:image/" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_narwhals_converts_other_frames():
    import narwhals

    assert listed(sq.fit("x", "y", data=narwhals.from_native(FRAME.lazy())).params) == close(LINE)


def test_psutil_finds_memory():
    assert machine.free_memory() > 0


def test_scikit_learn_takes_the_estimator():
    from sklearn.pipeline import make_pipeline

    from squarely.sklearn import LeastSquares

    assert make_pipeline(LeastSquares()).fit(i[:, None], Y).predict([[0]])[0] == close(LINE[0])


def test_dask_fits_partitions():
    import dask.dataframe as dd

    assert listed(sq.fit("x", "y", data=dd.from_dict({"x": i, "y": Y}, npartitions=2)).params) == close(LINE)


def test_the_app_serves_its_page_and_bokehs_frame(tmp_path):
    from squarely.app import routes, serving, store

    app = routes.create_app("token", store.Store(tmp_path), None, {})
    serving._listen(app, 0).close()
    client = app.test_client()
    assert [client.get(f"/token/{path}").status_code for path in ("", "bokeh.js")] == [200, 200]
    assert client.get("/token/frame").json["doc"]["roots"]
    assert "data" in client.post("/token/data/grid", json={"rows": [["x", "y"], ["1", "2"]]}).json
