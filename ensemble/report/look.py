"""What all charts are made of: the house style, and bars, heatmaps and lines in it.

A figure is plotly's own dictionary, so drawing needs no import of it. A series that is too long for a page
is thinned without losing a peak or a trough.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints
from ensemble.core.text import printable
from ensemble.report.markup import shown

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, SKY, GREEN, ORANGE, RED, PINK = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7"
INK, MUTED, GREY, PALE, PAPER = "#1b2733", "#5b6875", "#9aa5b1", "#e4e8ec", "#ffffff"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK, GREY)
STATUS_COLOURS = {"used": BLUE, "inverted": ORANGE, "failed": INK, "no vote": "#bfe0f5"}
STATUS_COLOURS |= {"benched": PALE, "no input": "#f3ede2"}
# Light enough at both ends for dark figures to be read on top.
DIVERGING = [[0, "#e8853d"], [0.5, "#f8f9fa"], [1, "#4a9fd4"]]
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
LONGEST_LABEL = 30
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}
"""An axis of returns."""

Trace = dict[str, Any]

# plotly reads tags and entities in labels, %{...} in templates, and $...$ where MathJax is present.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})

MOST_POINTS = 30_000
"""More than a century of daily bars."""
LATEST_BARS, MOST_DOTS = 500, 3000
TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECONDS_IN_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure with its heading."""

    title: str
    figure: dict[str, Any]
    note: str = ""
    """How to read it, and what was thinned or left out."""


def chart(title: str, traces: Sequence[Trace], note: str = "", height: int = 300, **layout: Any) -> Chart:
    """The traces in the house style, under a title and over a `note` on how to read them.

    `layout` has plotly's own settings. Those for an axis are laid over the usual ones.

    >>> drawn = chart("Trades", [bars([2023, 2024], [12, 9], "%{y}")], yaxis={"dtick": 1})
    >>> drawn.figure["layout"]["yaxis"]["dtick"], drawn.figure["layout"]["height"]
    (1, 300)
    """
    axis = {"gridcolor": "#eef1f4", "zerolinecolor": GREY, "automargin": True, "title": {"standoff": 8}}
    axes = {"xaxis", "yaxis", *(key for key in layout if key[1:5] == "axis")}
    usual = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 24, "b": 8},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "colorway": SERIES,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"bgcolor": PAPER, "bordercolor": GREY, "font": {"color": INK}, "namelength": -1},
    }
    styled = usual | layout | {name: axis | layout.get(name, {}) for name in sorted(axes)}
    return Chart(title, {"data": list(traces), "layout": styled}, note.strip())


def time_chart(title: str, traces: Sequence[Trace], note: str, height: int = 300, **layout: Any) -> Chart:
    """A `chart` with dates along its foot. Further panels go below the first, as `yaxis2` and so on."""
    lowest = max(trace.get("yaxis", "y") for trace in traces)
    return chart(title, traces, note, height, xaxis={"type": "date", "anchor": lowest}, **layout)


def bars(x: Any, y: Any, hover: str, **settings: Any) -> Trace:
    """Upright bars. `hover` is a plotly template."""
    return {"type": "bar", "x": x, "y": y, "hovertemplate": f"{hover}<extra></extra>", **settings}


def named_bars(values: Floats, names: Collection[object], form: str) -> Trace:
    """Level bars for a `named_axis`, which show their values in this d3 format when pointed at."""
    hover = f"%{{customdata}}: %{{x:{form}}}"
    return bars(values, labels(names), hover, orientation="h", customdata=labels(names))


def heatmap(table: pd.DataFrame, hover: str, reach: float = 1.0, written: str = "", **settings: Any) -> Trace:
    """The table's cells, orange below zero and blue above.

    Colours are at full strength from the `reach` quantile of the cells' sizes. `written` is a format in
    which to write each cell's figure on it.
    """
    values = table.to_numpy(dtype=float)
    known = np.abs(values[~np.isnan(values)])
    limit = float(np.quantile(known, reach)) if known.any() else 0.0
    if written:
        text = table.map(shown, form=written).where(table.notna(), "")
        settings |= {"text": text.to_numpy().tolist(), "texttemplate": "%{text}"}
    cells = {"type": "heatmap", "x": labels(table.columns), "y": labels(table.index), "z": values}
    colours = {"colorscale": DIVERGING, "zmin": -(limit or 1.0), "zmax": limit or 1.0}
    style = {"xgap": 1, "ygap": 1, "hoverongaps": False, "colorbar": {"thickness": 10, "outlinewidth": 0}}
    return cells | colours | style | {"hovertemplate": f"{hover}<extra></extra>"} | settings


def named_axis(names: Collection[object], **settings: Any) -> dict[str, Any]:
    """An axis of `labels(names)`. Long ones are cut short, in %{x} and %{y} too: hover on `customdata`."""
    ticks = {"tickvals": labels(names), "ticktext": [label(name, LONGEST_LABEL) for name in names]}
    return {"type": "category", "showgrid": False, "tickfont": {"size": 11}, **ticks, **settings}


def label(name: object, longest: int | None = None) -> str:
    """A user's text, so that plotly shows it as it is. Variants differ at the end, so a cut takes the middle.

    >>> label("<b>%{x}"), label("divergence_12_28", 11)
    ('&lt;b&gt;&#37;{x}', 'diver…12_28')
    """
    text = printable(str(name))
    if longest and len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-((longest - 1) // 2) :]}"
    return text.translate(_ENTITIES)


def labels(names: Iterable[object]) -> list[str]:
    """The `label` of each."""
    return [label(name) for name in names]


def dates(index: Any) -> np.ndarray:
    """On the bars' own clock, as days where none has a time, and otherwise as seconds."""
    index = index if isinstance(index, pd.DatetimeIndex) else pd.DatetimeIndex(index)
    ticks = (index.tz_localize(None) if index.tz else index).to_numpy().view(np.int64)
    seconds: Ints = ticks // TICKS_IN_A_SECOND[index.unit]  # Far quicker than numpy's change of unit.
    days = seconds // SECONDS_IN_A_DAY
    return days.view("M8[D]") if (days * SECONDS_IN_A_DAY == seconds).all() else seconds.view("M8[s]")


def written_dates(index: Any) -> list[str]:
    """The `dates`, as the CSV files write them."""
    return [text.replace("T", " ") for text in np.datetime_as_string(dates(index)).tolist()]


def rule(axis: str, value: Any, colour: str = INK, **style: Any) -> dict[str, Any]:
    """A shape: a line right across the chart, at a value on the axis `x` or `y`."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    return {"type": "line", **ends, "line": {"color": colour, "width": 1.5, **style}}


def caption(text: str, x: Any, y: float = 1, colour: str = MUTED, **settings: Any) -> dict[str, Any]:
    """An annotation that stands on a height given as a share of the chart's."""
    place = {"x": x, "y": y, "yref": "paper", "yanchor": "bottom"}
    return {"text": text, "showarrow": False, "font": {"size": 11, "color": colour}, **place, **settings}


def extremes(values: Floats, most: int) -> Ints:
    """About `most` positions: the two ends, and the lowest and highest value of each stretch.

    >>> extremes(np.array([1.0, 0, 2, 1, 9, 3, 4, 3, 5, 4]), 4).tolist()
    [0, 1, 4, 5, 8, 9]
    """
    if len(values) <= most:
        return np.arange(len(values))
    width = _stretch(len(values), most)
    stretches = np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)
    starts, unknown = np.arange(len(stretches)) * width, np.isnan(stretches)
    is_kept = np.zeros(len(values), bool)
    is_kept[[0, -1]] = True
    is_kept[starts + np.where(unknown, np.inf, stretches).argmin(axis=1)] = True
    is_kept[starts + np.where(unknown, -np.inf, stretches).argmax(axis=1)] = True
    return np.flatnonzero(is_kept)


def line(series: pd.Series, name: str, colour: str, most: int, width: float, **settings: Any) -> Trace:
    """The series in about `most` points. Its latest bars are always whole."""
    values = series.to_numpy(dtype=float)
    older = max(len(values) - LATEST_BARS, 0)
    kept = np.concatenate([extremes(values[:older], most), np.arange(older, len(values))])
    style = {"mode": "lines", "line": {"color": colour, "width": width}}
    return _trace(series, kept, name) | style | settings


def running_totals(returns: pd.DataFrame, most: int, **settings: Any) -> list[Trace]:
    """A `line` for each column, added up, which a page starts again from the dates in view.

    There are colours for the first eight.
    """
    return [
        line(total, label(name), colour, most, 1.4, legendgroup=label(name), meta="total", **settings)
        for (name, total), colour in zip(returns.cumsum().items(), SERIES, strict=False)
    ]


def steps(series: pd.Series, name: str, colour: str, most: int, **settings: Any) -> list[Trace]:
    """A value that stands until it changes, such as a holding, drawn exactly from its changes.

    With more than `most` of them, the older extremes follow as dots in a second trace. Steps between those
    would show values on dates when they were not held.
    """
    values = series.to_numpy(dtype=float)
    is_new = np.diff(values, prepend=np.nan) != 0
    is_new[1:] &= ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    is_new[-1] = True
    changes = np.flatnonzero(is_new)
    style = {"mode": "lines", "line": {"color": colour, "width": 1, "shape": "hv", "simplify": False}}
    if len(changes) <= most:
        return [_trace(series, changes, name) | style | settings]
    latest = changes[-most // 2 :]
    older = extremes(values[: latest[0]], min(most // 2, MOST_DOTS))
    dots = {"mode": "markers", "marker": {"color": colour, "size": 2}, "fill": "none", "showlegend": False}
    return [_trace(series, latest, name) | style | settings, _trace(series, older, name) | settings | dots]


def thinning_note(bars: int, most: int) -> str:
    """What `line` leaves out of so many bars, if anything."""
    if bars - LATEST_BARS <= most:
        return ""
    stretch = _stretch(bars - LATEST_BARS, most)
    return f"Thinned to the high and low of every {stretch:,} bars, apart from the latest {LATEST_BARS}."


def _trace(series: pd.Series, rows: Ints, name: str) -> Trace:
    x, y = dates(series.index)[rows], series.to_numpy(float)[rows]
    return {"type": "scatter", "name": name, "x": x, "y": y}


def _stretch(bars: int, most: int) -> int:
    return -(-2 * bars // most)
