"""What every figure shares: the style, drawing many points, and saving."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from squarely.errors import DataError
from squarely.io.writing import atomic
from squarely.kernels.lanes import Array

INK, ACCENT, WARNING = "#27313b", "#1f6fb2", "#d1495b"
PALETTE = ("#1f6fb2", "#d1495b", "#2a9d6f", "#e08e0b", "#7b5ea7", "#00a6b4", "#8c564b", "#d96bb0", "#6b7480", "#9aa60b")
DENSE = 5000  # More points than this are drawn as a density.
_ACROSS, _UP = 200, 120  # its cells
_STYLE: Any = {
    "text.parse_math": False,  # A name such as $_$ is text.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.edgecolor": "#6b7480",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "date.converter": "concise",
    "svg.hashsalt": "squarely",
}


_styling = threading.RLock()  # Matplotlib has one set of settings for all threads.


@contextmanager
def styled() -> Iterator[None]:
    import matplotlib

    with _styling, matplotlib.rc_context(_STYLE):
        yield


def figure_format(path: Any) -> str:
    if (form := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise DataError(f"A plot is saved as .png, .svg or .pdf, but the name given is {os.fspath(path)}.")
    return form


def new_figure(size: tuple[float, float], shown: bool) -> Any:
    """Make a figure: with pyplot if it is to be shown, and otherwise with no window system at all."""
    if shown:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")


def rendered(figure: Any, form: str) -> bytes:
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=form, dpi=160, metadata={"Date": None} if form == "svg" else None)
    return buffer.getvalue()


def saved(figure: Any, path: Any, inputs: list[str]) -> Any:
    if path is not None:
        with atomic(path, inputs) as stream:
            stream.write(rendered(figure, figure_format(path)))
    return figure


def scatter(ax: Any, x: Array, y: Array, shown_x: Any = lambda x: x, color: str = INK, **more: Any) -> None:
    """Draw points, or their density if there are many. A cell with one point in it still shows."""
    if len(x) <= DENSE:
        size, alpha = (4.5 if len(x) < 100 else 2.5), (0.85 if len(x) < 500 else 0.45)  # Crowds are drawn lighter.
        ax.plot(shown_x(x), y, "o", color=color, ms=size, alpha=alpha, mew=0, **more)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    cells, edges = [], []
    for values, count in zip((x, y), (_ACROSS, _UP)):
        low, high = values.min(), values.max()
        low, high = (low, high) if high > low else (low - 0.5, high + 0.5)
        cells.append(np.minimum(((values - low) * (count / (high - low))).astype(np.int32), count - 1))
        edges.append(np.linspace(low, high, count + 1))
    counts = np.bincount(cells[1] * _ACROSS + cells[0], minlength=_ACROSS * _UP).reshape(_UP, _ACROSS)
    colors = LinearSegmentedColormap.from_list("density", ["#b4bcc6", color])
    ax.use_sticky_edges = False
    filled = np.ma.masked_equal(counts, 0)
    ax.pcolormesh(
        shown_x(edges[0]), edges[1], filled, cmap=colors, norm=LogNorm(1, max(counts.max(), 2)), rasterized=True
    )
