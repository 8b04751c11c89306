"""Time and peak memory of whole commands on long files: `python benchmarks/streams.py`. It needs 5 GB of disk."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

from timing import header, row

# Written by another process, since a child's peak memory starts from its parent's.
MAKE = """
import numpy as np, polars as pl
random = np.random.default_rng(0)
x = random.normal(size=2 * 10**7)
table = pl.DataFrame({"x": x, "y": 2 * x + random.normal(size=len(x)), "g": random.integers(1000, size=len(x))})
table.write_csv("short.csv", float_precision=5)
table.head(10**6).write_parquet("million.parquet")
"""
THEIL_SEN = """
import resource, numpy as np, squarely as sq
x, noise = np.random.default_rng(0).normal(size=(2, 10**6))
sq.fit(x, 2 * x + noise, method="theil-sen").conf_int()
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(f"Through Python, Theil-Sen on a million rows peaks at {peak:.0f} MB.")
"""


def measure(label, rows, *words):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "squarely", "fit", *words, "--json"], stdout=subprocess.PIPE)
    output = process.stdout.read()
    usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - began
    if label:
        per_core = rows / (usage.ru_utime + usage.ru_stime)
        row(
            label,
            f"{rows:,}",
            f"{seconds:.1f} s",
            f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB",
            f"{per_core / 1e6:.1f} million",
        )
    return json.loads(output)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run([sys.executable, "-c", MAKE], check=True)
        with open("long.csv", "wb") as long, open("short.csv", "rb") as short:
            for copy in range(10):
                short.seek(len(b"x,y,g\n") if copy else 0)
                shutil.copyfileobj(short, long)
                long.write(b"0.5,11,0\n" * (copy == 4))  # one row that is 10 standard deviations out
        for words in (["short.csv"], ["short.csv", "--by", "g"], ["million.parquet", "--method", "theil-sen"]):
            measure(None, 0, *words)  # Fill the compiler's cache.
        header("Command", "Rows", "Time", "Peak memory", "Rows a second per core")
        for name, rows in (("short.csv", 2 * 10**7), ("long.csv", 2 * 10**8)):
            measure("`--no-check`", rows, name, "--no-check")
            first = measure("with checks", rows, name)["checks"][0]
            measure("`--by`, 1,000 groups", rows, name, "--by", "g")
        measure("`--method theil-sen --no-check`", 10**6, "million.parquet", "--method", "theil-sen", "--no-check")
        print(f"\nIn the long file: {first['message']}", flush=True)
        subprocess.run([sys.executable, "-c", THEIL_SEN], check=True)
