"""The evidence for selection, as charts, tables and a few lines for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.text import counted
from ensemble.evidence.outcome import Outcome
from ensemble.evidence.ranking import FIFTHS, RankIC, Ranking
from ensemble.report import look
from ensemble.report.look import MOST_POINTS, PERCENT, Chart, bars, chart, line, time_chart
from ensemble.report.markup import shown

FIFTH_COLOURS = (look.RED, look.ORANGE, look.GREY, look.SKY, look.BLUE)
MOST_PARTS = 25
MOST_DATES = 0.9


def selection_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    """The excess, the rank IC and the fifths, where the study has them."""
    figures = summary["selection"]
    if not figures or not summary["trades"]["trades"]:
        return
    yield (
        f"Over equal weights in the members: {shown(figures['excess'], '+.1%')} a year after costs and "
        f"{shown(figures['gross_excess'], '+.1%')} before, with an information ratio of "
        f"{shown(figures['information_ratio'], '.2f')} and a beta of {shown(figures['beta'], '.2f')}."
    )
    ics = []
    for ic in figures["ic"]:
        if ic["mean"] is not None:
            ics.append(f"{_with_t(ic['mean'], ic['t'])} over {counted(ic['horizon'], 'bar')}")
    if ics:
        yield f"Rank IC: {'; '.join(ics)}."
    if None not in figures["fifths"]:
        fifths = ", ".join(shown(mean, "+.1%") for mean in figures["fifths"])
        yield f"By fifth of the score, worst first: {fifths} a year over the members' mean, before costs."
    if ics and (sentence := on_unranked_dates(summary)):
        yield sentence


def on_unranked_dates(summary: Mapping[str, Any]) -> str:
    """Empty unless the IC and the fifths leave out a good part of the record."""
    share = summary["selection"]["ranked_dates"] / summary["bars"]
    return (
        f"The IC and the fifths cover the {share:.0%} of dates that had scores." if share < MOST_DATES else ""
    )


def ic_table(ranking: Ranking) -> pd.DataFrame:
    """A column for each horizon. The score comes first, and then its parts, if it has several."""
    rows = [("The score", ranking.ics)]
    if len(ranking.part_ics) > 1:
        rows += list(ranking.part_ics.items())[:MOST_PARTS]
    cells = [[_with_t(ic.mean, ic.t) for ic in ics.values()] for _, ics in rows]
    headings = [f"Over {counted(horizon, 'bar')}" for horizon in ranking.ics]
    return pd.DataFrame(cells, [name for name, _ in rows], headings)


def selection_charts(outcome: Outcome) -> dict[str, Chart]:
    """Those that the study has, by name."""
    picks, ranking = outcome.picks, outcome.ranking
    if not picks or not ranking:
        return {}
    charts = {"excess": _excess(picks.excess)}
    if len(ranking.fifths):
        charts["fifths"] = _fifths(ranking.fifths.mean() * outcome.book.bars_per_year)
        charts["fifths_over_time"] = _fifths_over_time(ranking.fifths.reindex(outcome.book.dates))
    if ics := [ic for ic in ranking.ics.values() if len(ic.by_date)]:
        charts["ic"] = _ic_by_year(ics)
    return charts


def _with_t(mean: float | None, t: float | None) -> str:
    return shown(mean, ".3f") + ("" if t is None else f" (t = {t:z.1f})")


def _excess(excess: pd.Series) -> Chart:
    trace = line(excess.cumsum(), "Excess", look.BLUE, MOST_POINTS, 1.6, meta="total")
    note = "Net returns, less those of as much money in equal weights, added up. Equal weights pay no costs."
    return time_chart("Over equal weights in the members", [trace], note, yaxis=PERCENT)


def _fifths(yearly: pd.Series) -> Chart:
    trace = bars(list(FIFTHS), yearly.to_numpy(), "%{x}: %{y:+.1%}", marker={"color": FIFTH_COLOURS})
    note = "A year, over the members' mean. They are ranked anew at every bar, and pay no costs."
    return chart("Returns by fifth of the score", [trace], note, xaxis={"type": "category"}, yaxis=PERCENT)


def _fifths_over_time(fifths: pd.DataFrame) -> Chart:
    totals = fifths.fillna(0.0).cumsum()
    most = MOST_POINTS // len(FIFTHS)
    traces = []
    for name, colour in zip(FIFTHS, FIFTH_COLOURS, strict=True):
        traces.append(line(totals[name], name, colour, most, 1.4, meta="total"))
    note = f"The same, added up. {look.thinning_note(len(totals), most)}"
    return time_chart("Fifths over time", traces, note, hovermode="x unified", yaxis=PERCENT)


def _ic_by_year(ics: list[RankIC]) -> Chart:
    traces = []
    for ic in ics:
        means = ic.by_date.groupby(pd.DatetimeIndex(ic.by_date.index).year).mean()
        name = f"Over {counted(ic.horizon, 'bar')}"
        traces.append({"type": "bar", "name": name, "x": look.labels(means.index), "y": np.asarray(means)})
    return chart(
        "Rank IC by year",
        traces,
        hovermode="x unified",
        xaxis={"type": "category", "nticks": 7},
        yaxis={"hoverformat": ".3f"},
    )
