"""The account as a whole: what it earned, when and where, and how that compares with chance."""

import calendar
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.window import show_date
from ensemble.evidence.live_record import TAIL, backtest_range
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Tries
from ensemble.evidence.verdict import permuted, show_deflated, show_p
from ensemble.report import look
from ensemble.report.look import Chart, Trace, caption, chart, heatmap, label, labels, named_axis, rule
from ensemble.report.thinning import MOST_POINTS, line, thinning_note
from ensemble.trading.account import Book, equity_curve
from ensemble.trading.ledger import BarProfit
from ensemble.trading.metrics import by_month, by_year, drawdown

# Past this ratio of highest to lowest equity, a linear scale would flatten the early years.
WIDEST_LINEAR = 8
# Below this tracking error, the fractional ideal has the same figures as the account.
VISIBLE_ROUNDING = 0.02
DETRENDED = "Sharpe ratio, less the market's drift"


class Drawdown(NamedTuple):
    """The dates of the worst drawdown."""

    peak: pd.Timestamp
    trough: pd.Timestamp
    recovery: pd.Timestamp | None

    def __str__(self) -> str:
        end = f"recovered on {show_date(self.recovery)}" if self.recovery else "not yet recovered"
        return f"{show_date(self.peak)} to {show_date(self.trough)}, {end}"


def worst_drawdown(book: Book) -> Drawdown | None:
    """None if the equity never fell."""
    depth = drawdown(book.returns["net"], book.compound).to_numpy()
    trough, peaks = int(depth.argmax()), np.flatnonzero(depth == 0)
    if not depth[trough]:
        return None
    later = peaks[peaks > trough]
    peak = peaks[peaks < trough].max(initial=0)
    return Drawdown(book.dates[peak], book.dates[trough], book.dates[later[0]] if len(later) else None)


def benchmark_name(book: Book) -> str:
    """What the `benchmark` column is called."""
    return "Benchmark" if book.execution.benchmark_weights else "Buy and hold"


def by_market(book: Book, figure: Callable[[BarProfit], Floats]) -> pd.DataFrame:
    """A figure of each bar's profit by date, with a column for each market in the study's order."""
    table = np.zeros((len(book.ledgers), len(book.dates)))
    for row, ledger in zip(table, book.ledgers.values(), strict=True):
        row[book.dates.searchsorted(ledger.forecast.dates)] = figure(ledger.profit)
    return pd.DataFrame(table.T, book.dates, list(book.ledgers), copy=False)


def account_charts(outcome: Outcome) -> dict[str, Chart]:
    """Those that the study has, by name."""
    book, luck = outcome.book, outcome.luck
    charts = {"equity": _equity(outcome), "years": _years(book), "months": _months(book)}
    if len(book.ledgers) > 1:
        charts["markets"] = _markets(book)
    if outcome.live and outcome.live_after:
        charts["live"] = _live(backtest_range(book.excess, outcome.live_after))
    if len(luck.null):
        sample = f", of which {len(luck.null):,} are drawn" if len(luck.null) < luck.shifts else ""
        note = (
            f"The study's own positions, moved to {luck.shifts:,} other starting points{sample}: the same "
            f"exposure and holding times, with no timing. Only the study pays costs. "
            f"{show_p(luck.p_value)}: the more cautious of its rank here and a test of its timing's size."
        )
        charts["luck"] = _histogram("Against random entries", luck.null, luck.sharpe, note)
    if test := outcome.permutation:
        note = f"The whole study, rerun on shuffled bars up to {test.last}: {permuted(test)}."
        charts["permutation"] = _histogram("Against permuted markets", test.null, test.sharpe, note)
    if outcome.tries and outcome.tries.count > 1:
        charts["tries"] = _tries(outcome.tries)
    return charts


def equity_chart(
    curves: Mapping[str, tuple[pd.Series, str]], compound: bool, note: str = "", **layout: Any
) -> Chart:
    """`curves` has the returns and the colour for each name, from the back to the front."""
    traces, low, high, bars = [], 1.0, 1.0, 0
    most = min(MOST_POINTS, 5 * MOST_POINTS // len(curves))
    for name, (returns, colour) in curves.items():
        known, named = returns.dropna(), label(name)
        equity = pd.Series(equity_curve(known.to_numpy(), compound), known.index)
        low, high, bars = min(low, equity.min()), max(high, equity.max()), max(bars, len(known))
        below: Trace = {"yaxis": "y2", "showlegend": False, "legendgroup": named}
        traces.append(line(equity, named, colour, most, 1.6, legendgroup=named))
        traces.append(line(-drawdown(known, compound), named, colour, most, 1, **below))
    start = "Growth of 1" if compound else "Starting capital of 1, plus profits, which are not reinvested"
    scale: dict[str, Any] = {}
    if compound and low > 0 and high / low > WIDEST_LINEAR:
        scale = {"type": "log", "minorloglabels": "complete", "tickformat": ",.3~r"}
        scale["dtick"] = "D2" if high < 1000 * low else 1  # D2 marks 1, 2, 5 and 10.
        start += ", on a log scale"
    return chart(
        "Equity and drawdown",
        traces,
        f"{start}. {note} {thinning_note(bars, most)}",
        height=420,
        hovermode="x unified",
        xaxis={"type": "date", "anchor": "y2"},
        yaxis={"domain": [0.32, 1], "hoverformat": ".3f", **scale},
        yaxis2={"domain": [0, 0.26], "tickformat": ".1~%", "hoverformat": ".1%", "rangemode": "tozero"},
        **layout,
    )


def _equity(outcome: Outcome) -> Chart:
    book = outcome.book
    returns = book.returns
    curves = {benchmark_name(book): (returns["benchmark"], look.GREY), "Gross": (returns["gross"], look.SKY)}
    if book.base:
        curves["Base"] = (returns["base"], look.ORANGE)
    if (book.net - book.ideal.net).std() > VISIBLE_ROUNDING * book.ideal.net.std():
        curves["Net, in fractions"] = (pd.Series(book.ideal.net, book.dates), look.GREEN)
    curves["Net"] = (returns["net"], look.BLUE)
    shapes, captions, note = [], [], ""
    if worst := worst_drawdown(book):
        x0, x1 = look.as_text(look.dates([worst.peak, worst.trough]))
        shade = {"type": "rect", "layer": "below", "fillcolor": "#fbe9e7", "line": {"width": 0}}
        shapes.append(shade | {"x0": x0, "x1": x1, "yref": "paper", "y0": 0, "y1": 1})
        note = f"The worst drawdown is shaded: {worst}."
    starts = {"Holdout": outcome.revealed and outcome.revealed.holdout, "Live": outcome.live}
    for name, period in starts.items():
        if period:
            [start] = look.as_text(look.dates([period.first]))
            shapes.append(rule("x", start, dash="dot"))
            captions.append(caption(name, start, xanchor="right" if name == "Live" else "left"))
    return equity_chart(curves, book.compound, note, shapes=shapes, annotations=captions)


def _live(totals: pd.DataFrame) -> Chart:
    band = {"fill": "tonexty", "fillcolor": look.PALE, "showlegend": False}
    traces = [
        line(totals["low"], "Low", look.GREY, MOST_POINTS, 1, showlegend=False),
        line(totals["high"], "High", look.GREY, MOST_POINTS, 1, **band),
        line(totals["live"], "Live", look.BLUE, MOST_POINTS, 2, showlegend=False),
    ]
    for trace in traces if len(totals) == 1 else ():
        trace["mode"] = "markers"
    return chart(
        "Live against the backtest",
        traces,
        f"Net returns over cash, added up. The band holds {1 - 2 * TAIL:.0%} of the backtest's stretches.",
        hovermode="x unified",
        meta="own dates",
        xaxis={"type": "date"},
        yaxis={"tickformat": ".1~%", "hoverformat": ".2%"},
    )


def _years(book: Book) -> Chart:
    years = by_year(book.returns, book.bars_per_year, book.compound)
    columns = {"net": ("Net", look.BLUE), "benchmark": (benchmark_name(book), look.GREY)}
    if book.base:
        columns["base"] = ("Base", look.ORANGE)
    across = {"type": "bar", "x": labels(list(years.index))}
    bars = [
        across | {"name": name, "y": years[column].to_numpy(), "marker": {"color": colour}}
        for column, (name, colour) in columns.items()
    ]
    return chart(
        "Returns by year",
        bars,
        "The first and last years may be partial.",
        height=min(_height(len(years)), 440),
        hovermode="x unified",
        xaxis={"type": "category", "nticks": 7},
        yaxis={"tickformat": ".1~%", "hoverformat": ".1%"},
    )


def _months(book: Book) -> Chart:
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


def _markets(book: Book) -> Chart:
    opening = np.append(1.0, equity_curve(book.net)[:-1]) if book.compound else 1.0
    profits = by_market(book, lambda profit: profit.gross - profit.costs).mul(opening, axis=0).sum()
    profits = profits.sort_values()
    names = list(profits.index)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": profits.to_numpy(),
        "y": labels(names),
        "customdata": labels(names),
        "hovertemplate": "%{customdata}: %{x:+.1%}<extra></extra>",
    }
    return chart(
        "Profit by market",
        [bars],
        "Net, as a share of starting capital. With any interest, the bars add up to the equity curve's gain.",
        height=min(80 + 15 * len(names), 940),
        xaxis={"tickformat": ".1~%"},
        yaxis=named_axis(names, tickfont={"size": min(11, max(800 // len(names), 1))}),
    )


def _height(years: int) -> int:
    return min(max(50 + 15 * years, 220), 720)


def _histogram(title: str, null: Floats | Sequence[float], study: float, note: str) -> Chart:
    counts, edges = np.histogram(null, bins=min(max(len(null) // 3, 12), 40))
    low, high = min(float(edges[0]), study), max(float(edges[-1]), study)
    bars = {
        "type": "bar",
        "x": (edges[:-1] + edges[1:]) / 2,
        "y": counts,
        "marker": {"color": look.GREY},
        "hovertemplate": "%{y} near %{x:.2f}<extra></extra>",
    }
    side = "right" if study > (low + high) / 2 else "left"
    return chart(
        title,
        [bars],
        note,
        height=260,
        bargap=0.06,
        yaxis={"dtick": 1} if counts.max() < 5 else {},
        xaxis={"title": {"text": DETRENDED}, "range": [low - (high - low) / 20, high + (high - low) / 20]},
        shapes=[rule("x", study, look.BLUE, width=3)],
        annotations=[caption(f"<b>This study: {study:z.2f}</b>", study, colour=look.BLUE, xanchor=side)],
    )


def _tries(tries: Tries) -> Chart:
    numbers, hurdle = np.arange(1, tries.count + 1), tries.deflated.hurdle
    elsewhere = f" The last {tries.elsewhere:,} are in other folders." if tries.elsewhere else ""
    bars = {
        "type": "bar",
        "x": numbers,
        "y": np.array(tries.sharpes, dtype=float),
        "marker": {"color": [look.BLUE if number == tries.number else look.GREY for number in numbers]},
        "hovertemplate": "Try %{x}: %{y:.2f}<extra></extra>",
    }
    return chart(
        "Against the other tries",
        [bars],
        f"{DETRENDED}. This is try {tries.number:,} of {tries.count:,}.{elsewhere} With no skill, "
        f"the best would reach about {hurdle:.2f}: the dashed line. The deflated Sharpe ratio is "
        f"{show_deflated(tries.deflated.probability)}.",
        height=260,
        xaxis={"title": {"text": "Try"}, "dtick": -(-tries.count // 10)},
        shapes=[rule("y", hurdle, dash="dash")],
    )
