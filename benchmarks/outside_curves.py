"""Other people's curves, fitted with no start: `python benchmarks/outside_curves.py [FOLDER]`.

The folder's `cases.json` maps each name to a CSV `file`, a `model`, a `start` that names its parameters, any `yerr`
and `bounds`, and either the least known `rss` or the `kind` "ill-posed", which must be refused. Each case is fitted
under several seeds of the search: as an equation, as a NumPy function, and as an opaque function that shows nothing of
its form. Times are of the processor, once compiled.
"""

import argparse
import inspect
import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from timing import duration, header, row

import squarely as sq
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.parser import bind, parse
from squarely.models.expressions.tree import column, leaves, parameter
from squarely.solvers.curves.search import rounds

FORMS = ["equation", "function", "opaque"]
VERDICTS = ["solved", "rightly refused", "wrongly refused", "silently wrong"]
SAME_RSS, ROUNDING = 1e-6, 1e-24  # shares of the known sum of squares, and of y's own


def as_function(right, table, names, opaque):
    """Return the right side of an equation as f(x, a, b, ...), and its x."""
    tree = parse(right)
    inputs = [name for name in leaves(tree, "name") if name in table]
    program = Program([bind(tree, {name: column(name) for name in inputs}.get, parameter)])

    def function(x, *values):
        if opaque:
            x, values = np.asarray(x, float), map(np.float64, values)
        return program(dict(zip(inputs, x if len(inputs) > 1 else [x])), dict(zip(names, values)))[0]

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in ["x", *names]])
    return function, inputs


def fit(case, table, form):
    options = {"data": table, "yerr": case.get("yerr"), "bounds": case.get("bounds")}
    if form == "equation":
        return sq.fit(model=case["model"], **options)
    response, right = map(str.strip, case["model"].split("=", 1))
    function, inputs = as_function(right, table, list(case["start"]), opaque=form == "opaque")
    return sq.fit(inputs, response, model=function, **options)


def judge(case, table, form):
    """Return a verdict, and what went wrong."""
    try:
        found = fit(case, table, form)
    except sq.SquarelyError as error:
        return ("rightly refused", "") if case["kind"] == "ill-posed" else ("wrongly refused", str(error))
    values = ", ".join(f"{name} = {value:.4g}" for name, value in found.params.items())
    if case["kind"] == "ill-posed":
        return "silently wrong", f"{found.rss:.7g}, for a problem with no answer ({values})"
    y = table[case["model"].split("=")[0].strip()] / table.get(case.get("yerr"), 1.0)
    if found.rss > case["rss"] * (1 + SAME_RSS) + ROUNDING * (y @ y):
        return "silently wrong", f"{found.rss:.7g} for {case['rss']:.7g} ({values})"
    if found.rss < case["rss"] * (1 - SAME_RSS) - ROUNDING * (y @ y):  # It may be an alias, so it is worth a look.
        return "solved", f"{found.rss:.7g}, below the known {case['rss']:.7g} ({values})"
    return "solved", ""


def run(cases, folder, form, seeds):
    verdicts, seconds = Counter(), []
    for name, case in cases.items():
        rows = np.genfromtxt(folder / case["file"], delimiter=",", names=True)
        table = {key: rows[key].copy() for key in rows.dtype.names}
        for rounds.SEED in range(seeds):
            began = time.process_time()
            verdict, detail = judge(case, table, form)
            seconds.append((time.process_time() - began, name))
            verdicts[verdict] += 1
            if detail:
                print(f"{name}, {form}, seed {rounds.SEED}: {verdict}: {detail[:330]}", file=sys.stderr)
    longest, slowest = max(seconds)
    median = statistics.median(taken for taken, _ in seconds)
    row(form, *(verdicts[verdict] for verdict in VERDICTS), duration(median), f"{duration(longest)} ({slowest})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared/reference/curves"))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    asked = parser.parse_args()
    cases = json.loads((asked.folder / "cases.json").read_text())
    sq.fit([0, 1, 2, 3], [1, 2, 4, 9], model="exponential")
    header("Form", *map(str.capitalize, VERDICTS), "Median", "Longest")
    for form in asked.forms:
        run({name: cases[name] for name in asked.only or cases}, asked.folder, form, asked.seeds)
