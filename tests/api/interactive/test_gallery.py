import numpy as np

from squarely.api.interactive.gallery import gallery
from squarely.models.named import CURVES

ENTRIES = [entry for family in gallery().values() for entry in family]


def test_every_named_curve_is_in_the_gallery_once():
    assert sorted(entry.name for entry in ENTRIES) == sorted([*CURVES, "line", "quadratic", "cubic"])


def test_each_outline_is_a_shape_inside_its_box():
    for entry in ENTRIES:
        across, down = np.array([point.split(",") for point in entry.outline.split()], float).T
        assert 0 <= across.min() < across.max() <= 60, entry.name
        assert 0 <= down.min() < down.max() - 10 <= 20, entry.name
