"""The account as a whole: what it earned and when, and how that compares with chance."""

import calendar
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.core.window import show_date
from ensemble.evidence.live_record import TAIL, backtest_range
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.trials import Tries
from ensemble.evidence.verdict import SIGNIFICANT, permuted, show_deflated, show_p
from ensemble.report import look
from ensemble.report.look import MOST_POINTS, PERCENT, Chart, bars, caption, chart, line, rule, time_chart
from ensemble.report.tables import benchmark_name, rounding_shows
from ensemble.trading.account import Book
from ensemble.trading.metrics import by_month, by_year, drawdown, equity_curve

WIDEST_LINEAR = 8
"""Past this ratio of highest to lowest equity, a linear scale would flatten the early years."""
DETRENDED = "Sharpe ratio, less the market's drift"


class Drawdown(NamedTuple):
    """The dates of a fall from a peak."""

    peak: pd.Timestamp
    trough: pd.Timestamp
    recovery: pd.Timestamp | None

    def __str__(self) -> str:
        end = f"recovered on {show_date(self.recovery)}" if self.recovery else "not yet recovered"
        return f"{show_date(self.peak)} to {show_date(self.trough)}, {end}"


def deepest(depth: pd.Series) -> Drawdown | None:
    """The worst fall, given the depth below the peak on each date. None if the equity never fell."""
    dates, trough, peaks = depth.index, int(depth.argmax()), np.flatnonzero(depth == 0)
    if not depth.iloc[trough]:
        return None
    peak, later = peaks[peaks < trough].max(initial=0), peaks[peaks > trough]
    return Drawdown(dates[peak], dates[trough], dates[later[0]] if len(later) else None)


def account_charts(outcome: Outcome) -> dict[str, Chart]:
    """Those that the study has, by name."""
    book, luck = outcome.book, outcome.luck
    charts = {"equity": _equity(outcome), "years": _years(book), "months": _months(book)}
    if outcome.live and outcome.live_after:
        charts["live"] = _live(backtest_range(book.excess, outcome.live_after, book.compound))
    if len(luck.null):
        charts["luck"] = _luck(outcome)
    if test := outcome.permutation:
        note = f"The whole study, rerun on shuffled bars up to {test.last}: {permuted(test)}."
        charts["permutation"] = _histogram("Against permuted markets", test.null, test.sharpe, note)
    if outcome.tries and outcome.tries.count > 1:
        charts["tries"] = _tries(outcome.tries)
    return charts


def equity_chart(
    curves: Mapping[str, tuple[pd.Series, str]], compound: bool, note: str = "", **layout: Any
) -> Chart:
    """Equity over its drawdown. `curves` has the returns and the colour for each name, the front one last."""
    traces, low, high, longest = [], 1.0, 1.0, 0
    most = min(MOST_POINTS, 5 * MOST_POINTS // len(curves))
    for name, (returns, colour) in curves.items():
        known, named = returns.dropna(), look.label(name)
        equity = pd.Series(equity_curve(known.to_numpy(), compound), known.index)
        low, high, longest = min(low, equity.min()), max(high, equity.max()), max(longest, len(known))
        above = line(
            equity, named, colour, most, 1.6, legendgroup=named, meta="growth" if compound else "capital"
        )
        below = line(-drawdown(known, compound), named, colour, most, 1, legendgroup=named, showlegend=False)
        traces += [above, below | {"yaxis": "y2", "meta": "drawdown"}]
    start = "Growth of 1"
    scale: dict[str, Any] = {"domain": [0.32, 1], "hoverformat": ".3f"}
    if not compound:
        start = "Starting capital of 1, plus profits, not reinvested. The drawdown is a share of that capital"
    elif low > 0 and high / low > WIDEST_LINEAR:
        start += ", on a log scale"
        scale |= {"type": "log", "minorloglabels": "complete", "tickformat": ",.3~r"}
        scale["dtick"] = "D2" if high < 1000 * low else 1  # D2 marks 1, 2, 5 and 10.
    layout |= {"yaxis": scale, "yaxis2": PERCENT | {"domain": [0, 0.26], "rangemode": "tozero"}}
    note = f"{start}. {note} {look.thinning_note(longest, most)}"
    return time_chart("Equity and drawdown", traces, note, 420, hovermode="x unified", **layout)


def _equity(outcome: Outcome) -> Chart:
    book, returns = outcome.book, outcome.book.returns
    curves = {benchmark_name(book): (returns["benchmark"], look.GREY), "Gross": (returns["gross"], look.SKY)}
    if book.base:
        curves["Base"] = (returns["base"], look.ORANGE)
    if rounding_shows(outcome):
        curves["Net, in fractions"] = (pd.Series(book.ideal.net, book.dates), look.GREEN)
    curves["Net"] = (returns["net"], look.BLUE)
    shapes, captions, note = [], [], ""
    if worst := deepest(drawdown(returns["net"], book.compound)):
        x0, x1 = look.written_dates([worst.peak, worst.trough])
        shade = {"type": "rect", "layer": "below", "fillcolor": "#fbe9e7", "line": {"width": 0}}
        shapes.append(shade | {"x0": x0, "x1": x1, "yref": "paper", "y0": 0, "y1": 1})
        note = f"The worst drawdown is shaded: {worst}."
    if book.execution.compounding == "half":
        note = f"Returns are compounded, although the account takes its gains out. {note}"
    holdout = outcome.revealed and outcome.revealed.holdout
    for name, period, anchor in (("Holdout", holdout, "left"), ("Live", outcome.live, "right")):
        if period:
            [start] = look.written_dates([period.first])
            shapes.append(rule("x", start, dash="dot"))
            captions.append(caption(name, start, xanchor=anchor))
    return equity_chart(curves, book.compound, note, shapes=shapes, annotations=captions)


def _live(totals: pd.DataFrame) -> Chart:
    style = {"showlegend": False, "mode": "lines" if len(totals) > 1 else "markers"}
    traces = [
        line(totals["low"], "Low", look.GREY, MOST_POINTS, 1, **style),
        line(totals["high"], "High", look.GREY, MOST_POINTS, 1, fill="tonexty", fillcolor=look.PALE, **style),
        line(totals["live"], "Live", look.BLUE, MOST_POINTS, 2, **style),
    ]
    note = f"The net return over cash so far. The band holds {1 - 2 * TAIL:.0%} of the backtest's stretches."
    title, axis = "Live against the backtest", PERCENT | {"hoverformat": ".2%"}
    return time_chart(title, traces, note, hovermode="x unified", meta="own dates", yaxis=axis)


def _years(book: Book) -> Chart:
    years = by_year(book.returns, book.bars_per_year, book.compound)
    columns = {"net": ("Net", look.BLUE), "benchmark": (benchmark_name(book), look.GREY)}
    if book.base:
        columns["base"] = ("Base", look.ORANGE)
    across, traces = {"type": "bar", "x": look.labels(years.index)}, []
    for column, (name, colour) in columns.items():
        traces.append(across | {"name": name, "y": years[column].to_numpy(), "marker": {"color": colour}})
    note, height = "The first and last years may be partial.", min(_height(len(years)), 440)
    axis = {"type": "category", "nticks": 5, "tickangle": 0}
    return chart("Returns by year", traces, note, height, hovermode="x unified", xaxis=axis, yaxis=PERCENT)


def _months(book: Book) -> Chart:
    months = 100 * by_month(book.returns["net"], book.compound).set_axis(calendar.month_abbr[1:], axis=1)
    height, small = _height(len(months)), {"size": 10}
    written = ".1f" if height >= 14 * len(months) else ""
    cells = look.heatmap(months, "%{x} %{y}: %{z:+.2f}%", 0.97, written, showscale=False, textfont=small)
    across = {"side": "top", "showgrid": False, "tickangle": 0, "dtick": 1, "tickfont": small}
    down = {"type": "category", "autorange": "reversed", "showgrid": False}
    return chart("Returns by month", [cells], "Net, in percent.", height, xaxis=across, yaxis=down)


def _height(years: int) -> int:
    return min(max(50 + 15 * years, 220), 720)


def _luck(outcome: Outcome) -> Chart:
    """The p-value rests on more than the rank that is drawn, so the note says when the two part."""
    luck = outcome.luck
    title = "Against its own positions, on other dates"
    note = f"The same exposure and holding times with no timing, from {luck.shifts:,} other starting points."
    if outcome.picks:
        title = "Against random picks"
        note = f"The study's positions, moved to other markets and dates in {luck.shifts:,} ways."
    if len(luck.null) < luck.shifts:
        note += f" The bars are a sample of {len(luck.null):,}."
    note += f" Only the study pays costs. {show_p(luck.p_value)}"
    beaten_by = (1 + np.count_nonzero(luck.null >= luck.sharpe)) / (1 + len(luck.null))
    if luck.p_value > max(2 * beaten_by, SIGNIFICANT):
        reason = "its profit is small beside its own swings" if luck.profitable else "it lost money"
        note += f", although few of these did as well: {reason}"
    return _histogram(title, luck.null, luck.sharpe, f"{note}.")


def _histogram(title: str, null: Floats | Sequence[float], study: float, note: str) -> Chart:
    # Ratios that differ only by rounding would leave no room for the bins.
    counts, edges = np.histogram(np.round(null, 6), bins=min(max(len(null) // 3, 12), 40))
    low, high = min(float(edges[0]), study), max(float(edges[-1]), study)
    side = "right" if study > (low + high) / 2 else "left"
    return chart(
        title,
        [bars((edges[:-1] + edges[1:]) / 2, counts, "%{y} near %{x:.2f}", marker={"color": look.GREY})],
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
    colours = np.where(numbers == tries.number, look.BLUE, look.GREY).tolist()
    elsewhere = f" The last {tries.elsewhere:,} are in other folders." if tries.elsewhere else ""
    return chart(
        "Against the other tries",
        [bars(numbers, np.array(tries.sharpes, float), "Try %{x}: %{y:.2f}", marker={"color": colours})],
        f"{DETRENDED}. This is try {tries.number:,} of {tries.count:,}.{elsewhere} With no skill, "
        f"the best would reach about {hurdle:.2f}: the dashed line. The deflated Sharpe ratio is "
        f"{show_deflated(tries.deflated.probability)}.",
        height=260,
        xaxis={"title": {"text": "Try"}, "dtick": -(-tries.count // 10)},
        shapes=[rule("y", hurdle, dash="dash")],
    )
