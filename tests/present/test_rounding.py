"""Values print rounded to their uncertainty."""

import pytest

from squarely.present.text import plus_minus


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (429.31, 14.2, "429 ± 14"),
        (12345.6, 996, "12300 ± 1000"),
        (-0.001, 0.25, "0.00 ± 0.25"),
        (6.6261e-34, 1.2e-37, "6.6261e-34 ± 0.0012e-34"),
        (2.5, 0, "2.5 ± 0"),
    ],
)
def test_results_print_rounded_to_their_uncertainty(value, error, text):
    assert plus_minus(value, error) == text
