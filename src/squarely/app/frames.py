"""The empty plot. The page fills its sources and sets its scales by name, so a change draws without rebuilding it.

No text of the user's goes through Bokeh, which would read dollar signs as mathematics: the labels are in the page.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from bokeh import models
from bokeh.embed import json_item
from bokeh.layouts import column
from bokeh.plotting import figure

from squarely.api.interactive.charting import ACCENT, WARNING
from squarely.app.page.plot import COLOURS, PLAIN_DECADES, SHADES

OWN_LINE = WARNING  # the colour of a line that the user drags
_FAINTEST = 0.4  # the opacity of a density's cell that holds one point
_MUTED, _GRID, _PAPER = "#5b6672", "#eceef1", "#f8f9fa"
_AXIS_STYLE = {
    "axis_line_color": None,
    "major_tick_line_color": None,
    "minor_tick_line_color": None,
    "major_tick_out": 0,
    "major_label_text_color": _MUTED,
    "major_label_text_font": "system-ui",
    "major_label_text_font_size": "12px",
}
_LEFT = 58  # pixels for the labels of the ticks, the same in both plots so that they line up
_RESIDUALS_HEIGHT = 118
_DAY = 86_400_000  # ms
_DASHES = {"fit": "solid", "doubtful": "dotted", "extrapolated": "dashed", "part": "solid", "background": "dotted"}
_BAND_OPACITIES = {"pi": 0.07, "ci": 0.18}
_MARK = ("x", "y", "residual", "row", "series", "colour")
_SEGMENT, _BOX = ("x0", "y0", "x1", "y1"), ("left", "right", "bottom", "top")


def _source(name: str, *columns: str) -> Any:
    return models.ColumnDataSource({each: [] for each in columns}, name=name)


def _by_place(colours: Sequence[str]) -> Any:
    return models.LinearColorMapper(palette=colours, low=-0.5, high=len(colours) - 0.5)


def _date_ticks() -> Any:
    """Bokeh's own ticks of days start again with each month, which spaces them unevenly."""
    others = [each for each in models.DatetimeTicker().tickers if not isinstance(each, models.DaysTicker)]
    short = [each for each in others if isinstance(each, models.AdaptiveTicker)]
    days = [models.SingleIntervalTicker(interval=count * _DAY) for count in (1, 2, 4, 7, 14)]
    return models.CompositeTicker(
        name="dates ticks", desired_num_ticks=4, num_minor_ticks=0, tickers=[*short, *days, *others[len(short) :]]
    )


def _date_labels() -> Any:
    """Under the first label goes whatever of the date the labels leave out."""
    times = ("microseconds", "milliseconds", "seconds", "minsec", "minutes", "hourmin", "hours")
    rest: dict[str, Any] = dict.fromkeys(times, "%d %b %Y") | {"days": "%Y", "months": "", "years": ""}
    context = models.DatetimeTickFormatter(**rest)
    return models.DatetimeTickFormatter(name="dates labels", days="%d %b", months="%b %Y", context=context)


def _spares() -> list[Any]:
    """Return the parts of each kind of axis, for the page to put in place."""
    return [
        models.LinearScale(name="linear scale"),
        models.LogScale(name="log scale"),
        models.BasicTicker(name="linear ticks", desired_num_ticks=5),
        *(models.FixedTicker(name=f"{letter} log ticks") for letter in "xy"),
        _date_ticks(),
        models.BasicTickFormatter(name="linear labels", power_limit_high=6, power_limit_low=-5),
        models.LogTickFormatter(name="log labels", min_exponent=PLAIN_DECADES + 1),
        models.LogTickFormatter(name="powers labels"),
        _date_labels(),
    ]


def _axes(name: str, x_range: Any, **more: Any) -> Any:
    plot = figure(
        name=name,
        x_range=x_range,
        y_range=models.Range1d(1, 2, name=f"{name} y"),
        tools="",
        toolbar_location=None,
        outline_line_color=None,
        min_border_left=_LEFT,
        min_border_right=14,
        lod_threshold=None,
        context_menu=None,
        **more,
    )
    for letter, axis, grid in zip("xy", plot.axis, plot.grid):
        axis.update(name=f"{name} {letter} axis", **_AXIS_STYLE)
        grid.update(name=f"{name} {letter} grid", grid_line_color=_GRID)
    return plot


def _add_marks(plot: Any, height: str, sources: dict[str, Any], colour: Any) -> None:
    opacities = [round(255 * (_FAINTEST + (1 - _FAINTEST) * k / (SHADES - 1))) for k in range(SHADES)]
    shades = _by_place(["#00000000", *(f"{each}{opacity:02x}" for each in COLOURS for opacity in opacities)])
    box = ("image", "x", "y", "dw", "dh")
    plot.image(*box, source=_source(f"{plot.name} density", *box), color_mapper=shades)
    marks = plot.scatter("x", height, source=sources["used"], fill_color=colour, line_color=None)
    marks.glyph.name = f"{plot.name} marks"
    plot.scatter("x", height, source=sources["downweighted"], marker="x", size=9, color=WARNING, line_width=1.6)
    plot.scatter("x", height, source=sources["left out"], size=8, fill_color=None, line_color=colour, line_alpha=0.6)


def _add_curves(plot: Any, colour: Any) -> None:
    for kind, opacity in _BAND_OPACITIES.items():
        source = _source(kind, "x", "y", "colour")
        plot.patches("x", "y", source=source, fill_color=colour, fill_alpha=opacity, line_color=None)
    for kind, dash in _DASHES.items():
        width = 1 if kind in ("part", "background") else 2.2
        source = _source(kind, "x", "y", "colour")
        plot.multi_line("x", "y", source=source, line_color=colour, line_dash=dash, line_width=width)


def _add_own_line(plot: Any) -> None:
    plot.quad(*_BOX, source=_source("squares", *_BOX), color=OWN_LINE, fill_alpha=0.16, line_alpha=0.5)
    plot.line("x", "y", source=_source("own line", "x", "y"), color=OWN_LINE, line_width=2.5)


@cache
def empty_plot() -> str:
    """Return the plot over its residuals, as JSON for Bokeh's `embed_item`."""
    x_range = models.Range1d(1, 2, name="x")
    upper = _axes("upper", x_range, sizing_mode="stretch_both")
    lower = _axes("lower", x_range, sizing_mode="stretch_width", height=_RESIDUALS_HEIGHT)
    upper.xaxis.visible = False
    lower.update(background_fill_color=_PAPER, min_border_top=10)
    lower.yaxis.ticker.desired_num_ticks = 3
    lower.add_layout(models.Span(location=0, dimension="width", line_color=ACCENT, line_width=1))
    colour = {"field": "colour", "transform": _by_place(COLOURS)}
    sources = {name: _source(name, *_MARK) for name in ("used", "downweighted", "left out")}
    upper.segment(*_SEGMENT, source=_source("bars", *_SEGMENT, "colour"), color=colour, line_alpha=0.6)
    _add_marks(upper, "y", sources, colour)
    _add_marks(lower, "residual", sources, colour)
    _add_curves(upper, colour)
    _add_own_line(upper)
    select = models.BoxSelectTool(renderers=[], dimensions="width", name="drag")
    select.overlay.update(fill_color=ACCENT, fill_alpha=0.12, line_color=ACCENT, line_width=1, line_dash="solid")
    upper.add_tools(select)
    return json.dumps(json_item(column(upper, lower, sizing_mode="stretch_both", tags=_spares())))
