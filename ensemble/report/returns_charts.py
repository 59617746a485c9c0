"""What the account earned: equity, drawdown, years and months."""

import calendar
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ensemble.report.look import BLUE, GREY, SKY, Chart, Trace, chart, heatmap, label, labels, named_axis
from ensemble.report.thinning import MOST_POINTS, line, thinning_note
from ensemble.trading.account import Book, equity_curve
from ensemble.trading.metrics import by_month, by_year, drawdown

CURVES = {"benchmark": ("Buy and hold", GREY), "gross": ("Gross", SKY), "net": ("Net", BLUE)}
FEWEST_POINTS = 500
# Past this ratio of highest to lowest equity, a linear scale would flatten the early years.
WIDEST_LINEAR = 8


def equity_chart(returns: pd.DataFrame, curves: Mapping[str, tuple[str, str]], compound: bool) -> Chart:
    """`curves` gives the name and the colour of each column to draw, from the back to the front."""
    most = max(min(MOST_POINTS, 3 * MOST_POINTS // len(curves)), FEWEST_POINTS)
    traces, low, high = [], 1.0, 1.0
    for column, (name, colour) in curves.items():
        known, named = returns[column].dropna(), label(name)
        equity = pd.Series(equity_curve(known.to_numpy(), compound), known.index)
        low, high = min(low, equity.min()), max(high, equity.max())
        below: Trace = {"yaxis": "y2", "showlegend": False, "legendgroup": named}
        traces.append(line(equity, named, colour, most, 1.6, legendgroup=named))
        traces.append(line(-drawdown(known, compound), named, colour, most, 1, **below))
    logarithmic = compound and low > 0 and high / low > WIDEST_LINEAR
    steps = {"dtick": "D2"} if high < 1000 * low else {}  # 1, 2, 5, 10
    scale = (
        {"type": "log", "minorloglabels": "complete", "tickformat": ",.3~r", **steps} if logarithmic else {}
    )
    start = "Growth of 1" if compound else "Starting capital of 1, plus profits, which are not reinvested"
    return chart(
        "Equity and drawdown",
        traces,
        f"{start}{', on a log scale' if logarithmic else ''}. {thinning_note(len(returns), most)}",
        height=420,
        hovermode="x unified",
        xaxis={"type": "date", "anchor": "y2"},
        yaxis={"domain": [0.32, 1], "hoverformat": ".3f", **scale},
        yaxis2={"domain": [0, 0.26], "tickformat": ".1~%", "hoverformat": ".1%", "rangemode": "tozero"},
    )


def years_chart(book: Book) -> Chart:
    years = by_year(book.returns, book.bars_per_year, book.compound)
    bars = [
        {"type": "bar", "name": name, "x": labels(list(years.index)), "y": years[column].to_numpy()}
        | {"marker": {"color": colour}}
        for column, (name, colour) in reversed(CURVES.items())
        if column != "gross"
    ]
    return chart(
        "Returns by year",
        bars,
        "The first and last years may be partial.",
        height=_height(len(years)),
        hovermode="x unified",
        xaxis={"type": "category", "nticks": 7},
        yaxis={"tickformat": ".1~%", "hoverformat": ".1%"},
    )


def months_chart(book: Book) -> Chart:
    months = 100 * by_month(book.returns["net"], book.compound)
    cells = heatmap(
        months,
        float(np.nanquantile(months.abs(), 0.97)),
        x=list(calendar.month_abbr)[1:],
        y=labels(list(months.index)),
        showscale=False,
        hovertemplate="%{x} %{y}: %{z:+.2f}%<extra></extra>",
    )
    height = _height(len(months))
    if height >= 14 * len(months):
        text = [["" if np.isnan(cell) else f"{cell:z.1f}" for cell in row] for row in months.to_numpy()]
        cells |= {"text": text, "texttemplate": "%{text}", "textfont": {"size": 10}}
    return chart(
        "Returns by month",
        [cells],
        "Net, in percent.",
        height=height,
        xaxis={"side": "top", "showgrid": False, "tickangle": 0, "dtick": 1, "tickfont": {"size": 10}},
        yaxis={"type": "category", "autorange": "reversed", "showgrid": False},
    )


def markets_chart(book: Book) -> Chart:
    """Which markets made a portfolio's profit."""
    opening = np.append(1.0, equity_curve(book.net)[:-1]) if book.compound else 1.0
    stake = pd.Series(opening, book.dates)
    profits = {name: float((one.returns["net"] * stake).sum()) for name, one in book.ledgers.items()}
    names = sorted(profits, key=profits.__getitem__)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": np.array([profits[name] for name in names]),
        "y": labels(names),
        "customdata": labels(names),
        "hovertemplate": "%{customdata}: %{x:+.1%}<extra></extra>",
    }
    return chart(
        "Profit by market",
        [bars],
        "Net, as a share of starting capital. The bars add up to the whole.",
        height=80 + 20 * len(names),
        xaxis={"tickformat": ".1~%"},
        yaxis=named_axis(names),
    )


def _height(years: int) -> int:
    return min(max(50 + 18 * years, 220), 640)
