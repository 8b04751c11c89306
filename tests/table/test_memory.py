"""Rows are held in memory only if they fit."""

import pytest

import squarely as sq
from squarely.io import blob


def test_a_method_that_needs_every_row_refuses_what_cannot_fit(write, monkeypatch):
    import psutil

    monkeypatch.setattr(blob, "HELD_BYTES", 1000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 10**6}))
    path = write("x,y\n" + "1,2\n3,5\n" * 600_000)
    with pytest.raises(sq.DataError, match="all rows at once"):
        sq.fit(data=path, method="robust")
    assert sq.fit(data=path).slope == 1.5
