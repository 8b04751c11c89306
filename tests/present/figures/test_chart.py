import numpy as np
from support import Y, close, i, normal_noise, rational_fit

from squarely.api.answers.splitting import answers_to
from squarely.api.interactive import charting
from squarely.api.options import Questions


def chart(window=None, **options):
    answers = answers_to({"x": i, "y": Y} | options, None, Questions())
    return charting.chart(answers, level=0.95, drawing={}, response=None, window=window)


def test_a_chart_holds_the_points_their_residuals_and_the_fit_within_its_bands():
    (intercept, slope), *_ = rational_fit([i], Y)
    drawn = chart()
    ((_, points, (line,), bands),) = drawn.traces
    ci, pi = sorted(bands, key=lambda band: band.kind)
    assert (list(points.x), list(points.y)) == (list(i), list(Y))
    assert points.residuals == close(Y - intercept - slope * i, 1e-12)
    assert line.y == close(intercept + slope * line.x, 1e-13)
    assert (np.diff([pi.low, ci.low, line.y, ci.high, pi.high], axis=0) > 0).all()
    (left, right), (bottom, top) = drawn.window
    assert left < 0 < 7 < right
    assert bottom < Y.min() < Y.max() < top


def test_a_row_that_is_left_out_is_drawn_with_the_number_that_brings_it_back():
    points = chart(exclude=[3]).traces[0].points
    assert list(points.numbers[points.left_out]) == [3]


def test_a_window_keeps_only_what_is_in_it_unless_it_cannot_be_shown():
    assert list(chart(((1.5, 5.5), (0, 12.5))).traces[0].points.x) == [2, 3, 5]
    for unusable in [(2, 2), (3, 1), (0, np.inf), (np.nan, 1)]:
        assert chart((unusable, (0, 1))).window == chart().window


def test_dates_are_milliseconds_since_1970():
    drawn = chart(x=np.datetime64("1970-01-02") + i)
    assert (drawn.times, list(drawn.traces[0].points.x)) == ("dates", list(86_400_000 * (i + 1)))


def test_many_points_are_a_density_until_few_are_in_view():
    x = np.linspace(0, 1, 20_000)
    many = {"x": x, "y": x + 0.01 * normal_noise(0, len(x))}
    shade = chart(**many).densities[0].shade
    rows, columns = np.nonzero(~np.isnan(shade))
    assert np.abs(rows / shade.shape[0] - columns / shade.shape[1]).max() < 0.1  # along the rising diagonal
    assert np.nanmax(shade) == 1
    assert chart(((0, 0.01), (-1, 1)), **many).densities is None
