"""Judging an answer that was worked out elsewhere."""

import pytest
from support import example_fit, one_line


@pytest.mark.parametrize(
    ("name", "answer", "slip"),
    [
        ("five", "y = 1.68x + 0.96", "right"),
        ("five", "0.957 + 275/164*x", "right"),
        ("five", "y = 1.7x + 1", "right"),
        ("heights", "weight = 1.15*height − 131.6", "right"),
        ("five", "y = 1.68x + 0.94", "rounded-slope"),
        ("heights", "1.15x + 98.45", "means-swapped"),
        ("five", "y = 0.585x - 0.48", "axes-swapped"),
        ("heights", "y = 1.15x + 131.6", "sign"),
        ("five", "y = -1.68x + 15.04", "slope-sign"),
        ("five", "164y = 275x + 157", "right"),
        ("five", "y - 8 = 1.677(x - 4.2)", "right"),
        ("five", "ŷ ≈ 1,68x + 0,96.", "right"),
        ("five", "m = 1.68, c = 0.94", "rounded-slope"),
        ("five", "-y = 1.68x + 0.96", "slope-sign"),
        ("five", "y = x + 1", None),
        ("five", "y = 0.96x + 1.68", "coefficients-swapped"),
        ("five", "y = 1.700x + 1.000", None),
    ],
)
def test_an_answer_gets_the_verdict_that_it_deserves(name, answer, slip):
    marked = example_fit(name).check_answer(answer)
    assert ("right" if marked.correct else marked.slip) == slip


def test_an_answer_has_its_own_sum_of_squares():
    marked = example_fit("five").check_answer("y = 2x")
    assert (marked.rss, marked.least_rss) == (6, 291 / 164) and "238% larger" in one_line(marked)
