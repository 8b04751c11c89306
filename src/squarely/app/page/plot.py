"""A chart as the contents of the sources in `frames`, and the words that go around it."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from squarely.api.interactive.charting import INK, PALETTE, Axis, Band, Chart, Density, Span, Trace, Window, log_ticks

_LINES = ("fit", "doubtful", "extrapolated", "part", "background")
COLOURS = (*PALETTE, INK)  # A source gives each mark's colour by its place here.
SHADES = 16  # of each colour, in a density
PLAIN_DECADES = 5  # either side of 1, within which a log axis is labelled in plain numbers
_INK = COLOURS.index(INK)
# The size in pixels and the opacity of the marks, up to each number of them.
_CROWDS = {60: (9, 0.9), 500: (6, 0.7), np.inf: (4, 0.5)}
_MOST_POINTED_AT = 50_000  # Among more points than this, none is told apart by the pointer.
_TICKS = 7  # the most on a log axis
_ZOOM = 2  # for each press of a button
_FAR = 100  # A band is cut off this many windows away, where a canvas still draws it truly.

Columns = dict[str, Any]


class Key(NamedTuple):
    """An entry of the legend."""

    kind: str
    label: str
    colour: str


def _packed(values: Any, kind: str = "<f8") -> str:
    return base64.b64encode(np.asarray(values, kind).tobytes()).decode()


def _joined(parts: Sequence[Columns], *names: str) -> Columns:
    return {name: _packed(np.concatenate([[], *(part[name] for part in parts)])) for name in names}


def _colours(chart: Chart) -> list[tuple[int, int]]:
    """Return the colour of each trace's points and of its curve."""
    return [(_INK, 0)] if len(chart.traces) == 1 else [(k % _INK, k % _INK) for k in range(len(chart.traces))]


def _count(chart: Chart) -> int:
    return sum(len(trace.points.x) for trace in chart.traces)


def _marks(chart: Chart) -> Iterator[tuple[str, Columns]]:
    found: dict[str, list[Columns]] = {"used": [], "downweighted": [], "left out": []}
    for k, (trace, (colour, _)) in enumerate(zip(chart.traces, _colours(chart))):
        weak, out = trace.points.downweighted, trace.points.left_out
        is_told_apart = _count(chart) <= _MOST_POINTED_AT
        for parts, which in zip(found.values(), (~weak & ~out & is_told_apart, weak & is_told_apart, out)):
            points = trace.points.take(which)
            columns = {"x": points.x, "y": points.y, "residual": points.residuals, "row": points.numbers}
            parts.append(columns | {"series": np.full(len(points.x), k), "colour": np.full(len(points.x), colour)})
    return ((name, _joined(parts, *parts[0])) for name, parts in found.items())


def _bars(chart: Chart) -> Columns:
    parts = []
    for trace, (colour, _) in zip(() if chart.densities else chart.traces, _colours(chart)):
        x, y, _, xerr, yerr, *_ = trace.points
        for dx, dy in ([(xerr, 0)] if xerr is not None else []) + ([(0, yerr)] if yerr is not None else []):
            low = np.maximum(y - dy, chart.window[1][0] / _FAR) if chart.y.is_log else y - dy
            parts.append({"x0": x - dx, "x1": x + dx, "y0": low, "y1": y + dy, "colour": np.full(len(x), colour)})
    return _joined(parts, "x0", "y0", "x1", "y1", "colour")


def _outlines(band: Band, chart: Chart) -> Iterator[tuple[Any, Any]]:
    """Yield a polygon for each stretch in which the band is known."""
    bottom, top = chart.y.even(np.array(chart.window[1]))
    reach = (top - bottom) * (1 if chart.y.is_log else _FAR)
    limits = chart.y.uneven(np.array([bottom - reach, top + reach]))
    known = ~np.isnan(band.x + band.low.clip(*limits) + band.high.clip(*limits))
    for run in np.split(np.arange(len(known)), np.flatnonzero(np.diff(known)) + 1):
        if len(run) and known[run[0]]:
            heights = np.append(band.low[run], band.high[run][::-1]).clip(*limits)
            yield np.append(band.x[run], band.x[run][::-1]), heights


def _shapes(trace: Trace, colour: int, chart: Chart) -> Iterator[tuple[str, Any, Any, int]]:
    parts = itertools.cycle(range(1, _INK))
    for kind, x, y in trace.lines:
        yield kind, x, y, next(parts) if kind == "part" else _INK if kind == "background" else colour
    for band in trace.bands:
        yield from ((band.kind, x, y, colour) for x, y in _outlines(band, chart))


def _curves(chart: Chart, with_curves: bool) -> Iterator[tuple[str, Columns]]:
    traces = zip(chart.traces if with_curves else (), _colours(chart))
    shapes = [shape for trace, (_, colour) in traces for shape in _shapes(trace, colour, chart)]
    for kind in (*_LINES, "ci", "pi"):
        own = [shape for shape in shapes if shape[0] == kind]
        x, y = ([_packed(shape[k]) for shape in own] for k in (1, 2))
        yield kind, {"x": x, "y": y, "colour": _packed([shape[3] for shape in own])}


def _image(density: Density, chart: Chart, heights: Span) -> dict[str, Any]:
    """Give each cell its place among the frame's shades, as a byte."""
    colours = np.array([colour for colour, _ in _colours(chart)])[density.trace]
    places = np.nan_to_num(1 + SHADES * colours + np.round((SHADES - 1) * density.shade))
    (left, right), (bottom, top) = chart.window[0], heights
    box = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom]}
    return {"bytes": _packed(places, "u1"), "shape": places.shape, "box": box}


def _ends(span: Span) -> dict[str, float]:
    return {"start": span[0], "end": span[1]}


def _labels(kind: str, span: Span) -> dict[str, Any]:
    """A log axis is labelled all in plain numbers or all in powers of ten."""
    in_powers = kind == "log" and np.abs(np.log10(span)).max() >= PLAIN_DECADES + 1
    return {"formatter": {"is": f"{'powers' if in_powers else kind} labels"}}


def _properties(chart: Chart, with_residuals: bool) -> dict[str, Any]:
    """Return the frame's properties by the name of their model. One that is another model is given as {"is": name}."""
    x = "dates" if chart.times == "dates" else "log" if chart.x.is_log else "linear"
    y = "log" if chart.y.is_log else "linear"
    x_scale, y_scale = ({"is": "log scale" if axis.is_log else "linear scale"} for axis in (chart.x, chart.y))
    x_ticks, y_ticks = (
        {"ticker": {"is": f"{kind} ticks".replace("log", f"{letter} log")}} for letter, kind in (("x", x), ("y", y))
    )
    x_axis = x_ticks | _labels(x, chart.window[0])
    left, right = chart.window[0]
    left = max(left, chart.x.start) if chart.x.is_broken else left  # No tick falls in the break.
    size, opacity = next(style for most, style in _CROWDS.items() if _count(chart) <= most)
    return {
        "x log ticks": {"ticks": log_ticks(left, right, _TICKS) if chart.x.is_log else []},
        "y log ticks": {"ticks": log_ticks(*chart.window[1], _TICKS) if chart.y.is_log else []},
        "x": _ends(chart.window[0]),
        "upper y": _ends(chart.window[1]),
        "lower y": _ends(chart.residual_span),
        "upper": {"x_scale": x_scale, "y_scale": y_scale},
        "lower": {"x_scale": x_scale, "visible": with_residuals},
        "upper x axis": {**x_axis, "visible": not with_residuals},
        "lower x axis": x_axis,
        "lower y axis": _labels("linear", chart.residual_span),
        "upper y axis": y_ticks | _labels(y, chart.window[1]),
        "upper y grid": y_ticks,
        **{f"{plot} x grid": x_ticks for plot in ("upper", "lower")},
        **{f"{plot} marks": {"size": size, "fill_alpha": opacity} for plot in ("upper", "lower")},
    }


def plot_of(chart: Chart, *, with_curves: bool, with_residuals: bool) -> dict[str, Any]:
    """Return what `plot.js` needs. Columns are float64 in base64."""
    zeros = [chart.x.zero] if chart.x.is_broken else []
    sources = dict(_marks(chart)) | dict(_curves(chart, with_curves)) | {"bars": _bars(chart)}
    heights = chart.window[1], chart.residual_span
    return {
        "sources": sources,
        "images": [_image(density, chart, span) for density, span in zip(chart.densities or (), heights)],
        "properties": _properties(chart, with_residuals),
        "labels": [trace.label for trace in chart.traces],
        "zero": zeros[0] if zeros else None,
        "isDated": chart.times == "dates",
        "names": {"row": chart.row_word, "x": chart.xlabel, "y": chart.ylabel},
        "column": chart.column if chart.times != "durations" else None,
    }


def legend_of(chart: Chart, level: float, with_curves: bool) -> list[Key]:
    percent = f"{100 * level:g}%"
    keys = [Key("series", t.label, COLOURS[k]) for t, (k, _) in zip(chart.traces, _colours(chart)) if t.label]
    curved = chart.traces if with_curves else ()
    kinds = {line.kind for trace in curved for line in trace.lines}
    kinds |= {band.kind for trace in curved for band in trace.bands if not np.isnan(band.low).all()}
    kinds |= {"hollow" for trace in chart.traces if trace.points.left_out.any()}
    kinds |= {"cross" for trace in chart.traces if trace.points.downweighted.any()}
    meanings = {"ci": f"{percent} for the curve", "pi": f"{percent} for a new point", "extrapolated": "extrapolated"}
    meanings |= {"hollow": "left out", "cross": "downweighted"}
    return keys + [Key(kind, label, INK if keys else PALETTE[0]) for kind, label in meanings.items() if kind in kinds]


def _scaled(axis: Axis, span: Span, factor: float) -> list[float]:
    ends = axis.even(np.array(span))
    return axis.uneven(ends.mean() + factor * (ends - ends.mean())).tolist()


def zooms_of(chart: Chart) -> dict[str, str]:
    """Return the field `window` for one step in and one step out."""
    spans = list(zip((chart.x, chart.y), chart.window))
    return {
        name: " ".join(repr(end) for axis, span in spans for end in _scaled(axis, span, factor))
        for name, factor in (("in", 1 / _ZOOM), ("out", _ZOOM))
    }


def window_of(text: str) -> Window | None:
    """Read the field `window`: left, right, bottom and top."""
    try:
        left, right, bottom, top = map(float, text.split())
    except ValueError:
        return None
    return (left, right), (bottom, top)
