"""report.html, and its charts by name for use from Python."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.errors import suggest
from ensemble.evidence.assessment import MOST_ASSESSED
from ensemble.evidence.fit_metrics import KINDS
from ensemble.evidence.outcome import Outcome
from ensemble.report import dated, display, live_tables, market_charts, remarks, rolls, selection, tables
from ensemble.report.account_charts import account_charts, deepest
from ensemble.report.attribution import Attribution
from ensemble.report.lead_charts import lead_charts
from ensemble.report.leverage import leverage_lines
from ensemble.report.look import MOST_POINTS, Chart, label, written_dates
from ensemble.report.markup import whole_page
from ensemble.report.timeline import Timeline
from ensemble.report.today import Today
from ensemble.report.universe import UniverseView
from ensemble.report.vote_charts import hierarchy_chart, vote_charts
from ensemble.trading.metrics import drawdown
from ensemble.trading.signals import SIGNALS

POINTS_IN_ALL_MARKETS = 350_000
"""Thirty markets' daily histories fit whole."""
MOST_BYTES, FEWEST_POINTS = 9_900_000, 200


def render(outcome: Outcome, study_text: str, title: str, suspect_bars: pd.DataFrame | None = None) -> bytes:
    """The whole report, as one page in UTF-8 that needs no network.

    `title` is the study's name, if it has one. The markets' charts are thinned until the page is under 10 MB,
    so that it can be mailed. With more than five markets it shows the portfolio's experts in place of each
    market's blocks.
    """
    book, markets = outcome.book, len(outcome.walks)
    view = UniverseView(outcome, suspect_bars) if outcome.is_universe else Attribution(outcome)
    written = written_dates(book.dates)
    values = {
        "heading": _heading(outcome, title),
        "mark": sha256(study_text.encode()).hexdigest()[:6],
        "is_large": markets > MOST_ASSESSED,
        "study_text": study_text,
        "outcome": outcome,
        "attribution": None if outcome.is_universe else view,
        "universe": view if outcome.is_universe else None,
        "charts": _charts_of_the_whole(outcome, view),
        "selection": selection,
        "live_tables": live_tables,
        "ends": [written[0], written[-1]],
        "zooms": {name: written[row] for name, row in dated.spans(book.dates).items()},
        "on_the_leverage": " ".join(leverage_lines(outcome)),
        "today": Today(outcome, view) if isinstance(view, Attribution) else None,
        "dated": dated,
        "drawdown": deepest(drawdown(book.returns["net"], book.compound)),
        "execution_terms": display.execution_terms(outcome.summary),
        "signals": [signal.replace("_", " ") for signal in SIGNALS],
        "kinds": KINDS.tolist(),
        "tables": tables,
        "remarks": remarks,
        "rolls": rolls,
        "market_charts": market_charts,
        "hierarchy_chart": hierarchy_chart,
        "Timeline": Timeline,
    }
    if outcome.is_universe:
        return whole_page("report.html", most_points=MOST_POINTS, **values)
    most = max(min(MOST_POINTS, POINTS_IN_ALL_MARKETS // markets), FEWEST_POINTS)
    # How well the markets' charts pack is only known afterwards. Stops and busy holdings take more room.
    while len(page := whole_page("report.html", most_points=most, **values)) > MOST_BYTES:
        if (most := most // 2) < FEWEST_POINTS:
            break
    return page


def _heading(outcome: Outcome, name: str) -> str:
    """What it trades, after the study's name if that says more."""
    markets = len(outcome.walks)
    subject = f"A portfolio of {markets} markets" if markets > MOST_ASSESSED else ", ".join(outcome.walks)
    if outcome.is_universe:
        subject = f"A universe of {markets:,} markets"
    return subject if name.casefold() in ("", subject.casefold()) else f"{name}: {subject}"


def _charts_of_the_whole(outcome: Outcome, view: Attribution | UniverseView) -> dict[str, Chart]:
    charts = account_charts(outcome) | selection.selection_charts(outcome)
    if isinstance(view, UniverseView):
        return charts | view.charts()
    return charts | vote_charts(view) | lead_charts(outcome.walks, outcome.book.dates[-1])


class Figures(Mapping[str, Any]):
    """The report's charts by name, each as a `plotly.graph_objects.Figure`.

    In a portfolio, the names of a market's own charts start with the market's, as in `gold/price`. A
    universe has only that one, for each market that it holds or trades now.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def __getitem__(self, name: str) -> Any:
        from plotly.graph_objects import Figure

        if name not in self._charts:
            raise KeyError(f"there is no figure '{name}'. {suggest(name, self._charts)}")
        drawn = self._charts[name]
        title = {"title": {"text": label(drawn.title), "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 8}}}
        layout = drawn.figure["layout"] | {"template": "none", **title}
        traces = list(map(dict, drawn.figure["data"]))
        for trace in traces:
            if np.asarray(trace.get("x")).dtype.kind == "M":
                trace["x"] = written_dates(trace["x"])
        return Figure(traces, layout).update_layout(margin_t=64, height=layout["height"] + 40)

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return f"Figures({list(self)})"

    @cached_property
    def _charts(self) -> dict[str, Chart]:
        if self.outcome.is_universe:
            view = UniverseView(self.outcome)
            return _charts_of_the_whole(self.outcome, view) | view.more_charts()
        attribution = Attribution(self.outcome)
        charts = _charts_of_the_whole(self.outcome, attribution)
        for market, influence in attribution.influences.items():
            walk, own = influence.walk, {}
            own["price"] = market_charts.price_chart(self.outcome.book.ledgers[market], MOST_POINTS, True)
            own["timeline"] = Timeline({market: influence}).chart()
            own["hierarchy"] = hierarchy_chart(influence)
            own |= market_charts.component_charts(influence)
            for name in (*walk.plan.blocks, *walk.plan.collaborations):
                for key, drawn in market_charts.model_charts(walk, name).items():
                    own[f"{name}/{key}"] = drawn
            prefix = f"{market}/" if len(self.outcome.walks) > 1 else ""
            charts |= {prefix + name: drawn for name, drawn in own.items()}
        return charts
