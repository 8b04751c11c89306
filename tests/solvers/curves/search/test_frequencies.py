"""The periodogram that suggests frequencies to a search."""

import numpy as np
import pytest

from squarely.solvers.curves.search.frequencies import power_spectrum


@pytest.mark.parametrize("length", [640, 2**20, 33 * 2**15, 2**22])
def test_a_spectrum_in_pieces_is_that_of_one_transform(length):
    random = np.random.default_rng(0)
    bins, values, count = random.integers(length // 4 + 1, size=3000), random.normal(size=3000), length // 4 - 3

    expected = np.abs(np.fft.fft(np.bincount(bins, values, minlength=length))[:count]) ** 2

    # Each of up to 64 turns adds a rounding or two.
    assert np.abs(power_spectrum(bins, values, length, count) - expected).max() < 1e-13 * expected.max()
