import numpy as np
import pytest
from support import W, Y, close, i

from squarely.api.answers.splitting import answers_to
from squarely.api.interactive.charting import is_plain_line, sum_of_squares
from squarely.api.options import Questions


def answers(**options):
    return answers_to({"x": i, "y": Y, **options}, None, Questions())


@pytest.mark.parametrize(("options", "weights"), [({}, 1), ({"weights": W}, W), ({"yerr": W}, W**-2.0)])
def test_the_squares_of_any_line_are_summed_as_the_fit_sums_its_own(options, weights):
    line = answers(**options)
    assert is_plain_line(line)
    assert sum_of_squares(line, 1, 2.5) == close(np.sum(weights * (Y - 1 - 2.5 * i) ** 2), 1e-14)
    assert sum_of_squares(line, line.fit.intercept, line.fit.slope) == close(line.fit.rss, 1e-13)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 2},
        {"intercept": False},
        {"method": "huber"},
        {"method": "deming"},
        {"fixed": {"slope": 2}},
        {"bounds": {"slope": (0, 1)}},
        {"weights": "1/fitted^2"},
    ],
    ids=str,
)
def test_a_fit_that_a_drawn_line_could_beat_or_not_reach_is_not_plain(options):
    assert not is_plain_line(answers(**options))
