"""The look that all charts share. A figure is plotly's own dictionary, so drawing needs no import of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.text import printable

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

Trace = dict[str, Any]

# plotly reads tags and entities in labels, %{...} in templates, and $...$ where MathJax is present.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure with its heading."""

    title: str
    figure: dict[str, Any]
    note: str = ""
    """How to read it, and what was thinned or left out."""


def chart(title: str, traces: Sequence[Trace], note: str = "", height: int = 300, **layout: Any) -> Chart:
    """The traces in the house style. Settings for an axis are laid over the usual ones."""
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


def heatmap(values: Any, reach: float, **settings: Any) -> Trace:
    """Orange below zero and blue above, at full strength from `reach` on."""
    return {
        "type": "heatmap",
        "z": np.asarray(values, dtype=float),
        "colorscale": DIVERGING,
        "zmin": -(reach or 1.0),
        "zmax": reach or 1.0,
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **settings,
    }


def named_axis(names: Sequence[object], **settings: Any) -> dict[str, Any]:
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


def labels(names: Sequence[object]) -> list[str]:
    """The `label` of each."""
    return [label(name) for name in names]


def dates(index: Any) -> np.ndarray:
    """On the bars' own clock, as days where none has a time, and otherwise as seconds."""
    index = pd.DatetimeIndex(index)
    seconds = np.asarray(index.tz_localize(None) if index.tz else index, "M8[s]")
    return seconds if (seconds.view(np.int64) % 86_400).any() else seconds.astype("M8[D]")


def as_text(stamps: np.ndarray) -> list[str]:
    """Those `dates`, as the CSV files write them."""
    return [text.replace("T", " ") for text in np.datetime_as_string(stamps).tolist()]


def rule(axis: str, value: Any, colour: str = INK, **style: Any) -> dict[str, Any]:
    """A shape: a line right across the chart, at a value on the axis `x` or `y`."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    return {"type": "line", **ends, "line": {"color": colour, "width": 1.5, **style}}


def caption(text: str, x: Any, y: float = 1, colour: str = MUTED, **settings: Any) -> dict[str, Any]:
    """An annotation that stands on a height given as a share of the chart's."""
    place = {"x": x, "y": y, "yref": "paper", "yanchor": "bottom"}
    return {"text": text, "showarrow": False, "font": {"size": 11, "color": colour}, **place, **settings}
