"""Every feature at three sizes, and on awkward input: `python benchmarks/sizes.py [python] [command]`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import best_of, duration, header, row

import squarely as sq

SIZES = (10, 10**4, 10**7)


def table(n):
    random = np.random.default_rng(0)
    x = np.linspace(1, 9, n)
    y, curve = (values + random.normal(size=n) / 20 for values in (2 * x + 1, 5 * np.exp(-x / 2) + 1))
    return pl.DataFrame({"x": x, "y": y, "curve": curve}).with_columns(
        w=random.uniform(1, 2, n),
        g=random.integers(max(n // 100, 2), size=n),
        k=np.arange(n) % 3,
        t=np.datetime64("2024-01-01", "ms") + np.arange(n) * 1000,
        gappy=np.where(np.arange(n) % 10 == 5, np.nan, y),
    )


def through_python(data, folder):
    x, y, w, gappy = (data[name].to_numpy() for name in ("x", "y", "w", "gappy"))
    singles, whole, matrix = (
        (x.astype("f4"), y.astype("f4")),
        (np.arange(len(x)), (y * 1000).astype(int)),
        np.column_stack([x, y]),
    )
    nulls, text_keys, frame = (
        data.fill_nan(None),
        data.with_columns(pl.col("g").cast(str)),
        pd.DataFrame({"x": x, "y": y, "g": data["g"].to_numpy()}),
    )
    line, curve = sq.fit(x, y), sq.fit("x", "curve", data=data, model="decay-offset")

    def fit(x="x", y="y", **options):
        return lambda: sq.fit(x, y, **{"data": data} | options)

    return {
        "line": lambda: sq.fit(x, y),
        "float32": lambda: sq.fit(*singles),
        "integers": lambda: sq.fit(*whole),
        "strided": lambda: sq.fit(*matrix.T),
        "weighted": lambda: sq.fit(x, y, weights=w),
        "weights 1/x^2": fit(weights="1/x^2"),
        "NaN gaps": lambda: sq.fit(x, gappy),
        "null gaps": fit(y="gappy", data=nulls),
        "dates": fit("t"),
        "pandas": fit(data=frame),
        "cubic": fit(degree=3),
        "linear equation": fit(model="y = a + b*log(x)"),
        "formula with a factor": fit(model="y ~ x*C(k)"),
        "hc3": fit(cov="hc3"),
        "hac": fit(cov="hac"),
        "cluster": fit(cluster="g"),
        "york": fit(xerr=0.01, yerr="w/20"),
        **{
            method: fit(method=method) for method in ("ar1", "huber", "robust", "deming", "theil-sen", "passing-bablok")
        },
        "curve, no start": fit(y="curve", model="decay-offset"),
        "robust curve": fit(y="curve", model="decay-offset", method="robust"),
        "curve with profile intervals": lambda: fit(y="curve", model="decay-offset")().conf_int(),
        "line with checks": lambda: sq.fit(x, y).checks(),
        "residuals": lambda: line.residuals,
        "influence": line.influence,
        "values": lambda: line(x),
        "predict": lambda: line.predict(x),
        "predict, curve": lambda: curve.predict(x),
        "inverse of ten": lambda: line.inverse(y[:10]),
        "plot": lambda: line.plot(folder / "a.png"),
        "report": lambda: sq.fit(x, y).report(folder / "a.html"),
        "fill": lambda: sq.fill("x", "gappy", data=data),
        "groups": lambda: sq.fit_groups(data=data, by="g"),
        "groups, text keys": lambda: sq.fit_groups(data=text_keys, by="g"),
        "groups, gaps": lambda: sq.fit_groups("x", "gappy", data=data, by="g"),
        "rolling": lambda: sq.fit_rolling(x, y, window=min(100, len(x))),
        "rolling by time": lambda: sq.fit_rolling("t", "y", data=data, window="1h"),
        "accumulator": lambda: sq.Accumulator().update(x, y).fit(),
    }


def through_the_command(data, folder):
    data.write_csv(folder / "a.csv", float_precision=7, datetime_format="%F %T")
    data.write_parquet(folder / "a.parquet")
    data.select(pl.col("x", "y").round(6).cast(str).str.pad_start(12)).write_csv(
        folder / "a.txt", separator=" ", quote_style="never"
    )
    commands = [
        "fit a.csv",
        "fit a.csv --no-check",
        "fit a.parquet",
        "fit a.txt",
        "fit a.csv -x t -y gappy",
        "fit a.csv --by g -o b.parquet",
        "fit a.csv --window 10 -o b.parquet",
        "fit a.csv --method robust",
        "fit a.csv -y curve --model decay-offset",
        "fit a.csv --report a.html",
        "fill a.csv -y gappy -o b.csv",
        "compare a.csv -y curve",
    ]
    return {
        f"`{words}`": lambda words=words: subprocess.run(
            [sys.executable, "-m", "squarely", *words.split()], cwd=folder, check=True, capture_output=True
        )
        for words in commands
    }


def seconds(call):
    began = time.perf_counter()
    call()
    first = time.perf_counter() - began
    if first > 0.3:  # One more call is enough, now that anything it needs is compiled.
        began = time.perf_counter()
        return first if first > 9 else (call(), time.perf_counter() - began)[1]
    return best_of(call, 0.1, 1)


if __name__ == "__main__":
    for word, features in (("python", through_python), ("command", through_the_command)):
        if word in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                columns = [
                    {name: duration(seconds(call)) for name, call in features(table(n), Path(folder)).items()}
                    for n in SIZES[::-1]
                ]
            header("Feature", *(f"{n:,} rows" for n in SIZES))
            for name in columns[0]:
                row(name, *(column[name] for column in columns[::-1]))
            print()
