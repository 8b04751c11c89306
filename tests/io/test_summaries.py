"""Numbers decide whether a row summarises others, however long the file is."""

import numpy as np
import pytest
from support import close, csv_rows, listed, offered, rational_fit

import squarely as sq

LENGTHS = [7, 1200, 30_000]


def measured(count):
    random = np.random.default_rng(count)
    x = np.round(random.uniform(1, 9, count), 2)
    return x, np.round(2 * x + random.normal(size=count), 2)


def assert_fits(path, x, y):
    fit = sq.fit("x", "y", data=path)
    assert (fit.n, listed(fit.params)) == (len(x), close(rational_fit([x], y)[0]))
    return fit.notes[-1] if fit.notes else ""


@pytest.mark.parametrize("label", ["Total protein", "Somme", "Maximum", "average", "Total", "# sold", "SD", "n"])
@pytest.mark.parametrize("place", [0, 3, -1])
def test_a_label_alone_makes_no_summary(write, label, place):
    (x, y), labels = measured(7), list("abcdefg")
    labels[place] = label
    assert_fits(write("id,x,y\n" + csv_rows(labels, x, y)), x, y)
    assert_fits(write("x,y,note\n" + csv_rows(x, y, labels)), x, y)


FIGURES = {"SD": lambda v: v.std(ddof=1), "Count": len, "Max": np.max, "Mean": np.mean, "Total": np.sum, "": np.sum}


@pytest.mark.parametrize("label", FIGURES)
@pytest.mark.parametrize("length", LENGTHS)
def test_a_last_row_that_its_numbers_bear_out_is_left_out_and_named(write, small_chunks, label, length):
    x, y = measured(length)
    last = f"{label},{FIGURES[label](x):.3f},{FIGURES[label](y):.3f}\n"
    assert f"footer on line {length + 2}" in assert_fits(
        write("id,x,y\n" + csv_rows(["s"] * length, x, y) + last), x, y
    )


@pytest.mark.parametrize("length", LENGTHS)
def test_an_unlabelled_sum(write, small_chunks, length):
    x, y = measured(length)
    assert "footer" in assert_fits(write("x,y\n" + csv_rows(x, y) + f"{x.sum():.2f},{y.sum():.2f}\n"), x, y)


@pytest.mark.parametrize("label", ["Subtotal,", "Teilbetrag,", ""])
@pytest.mark.parametrize("block", [6, 1000, 9000])
def test_subtotals_at_any_spacing(write, small_chunks, label, block):
    (x, y), text = measured(3 * block), "id,x,y\n" if label else "x,y\n"
    for xs, ys in zip(np.split(x, 3), np.split(y, 3)):
        text += csv_rows(*[["s"] * block] * bool(label), xs, ys) + f"{label}{xs.sum():.2f},{ys.sum():.2f}\n"
    assert f"summaries in lines {block + 2}, {2 * block + 3}" in assert_fits(write(text), x, y)


def test_an_unlabelled_row_of_means_is_questioned(write):
    x, y = measured(9)
    path = write("x,y\n" + csv_rows(x, y) + f"{x.mean():.3f},{y.mean():.3f}\n")
    assert offered(data=path) == ["--exclude 11", "--lines 2:11"]
    assert (sq.fit(data=path, exclude=[11]).n, sq.fit(data=path, lines="2:11").n) == (9, 10)


def test_a_total_still_counts_the_rows_that_are_excluded(write):
    x, y = measured(7)
    path = write("id,x,y\n" + csv_rows("abcdefg", x, y) + f"Total,{x.sum():.2f},{y.sum():.2f}\n")
    assert sq.fit(data=path, exclude=[3]).n == 6
