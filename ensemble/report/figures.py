"""All of a study's charts, made on request for the page and offered by name to Python."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ensemble.core.errors import suggest
from ensemble.evidence.outcome import Outcome
from ensemble.report.account_charts import account_charts, by_market
from ensemble.report.attribution import Attribution
from ensemble.report.diagram import hierarchy_chart
from ensemble.report.look import Chart, as_text, label
from ensemble.report.model_charts import (
    correlation_chart,
    leans_chart,
    model_charts,
    profits_chart,
    split_chart,
)
from ensemble.report.price_charts import price_chart, regime_chart
from ensemble.report.tables import by_class
from ensemble.report.thinning import MOST_POINTS
from ensemble.report.timeline import Timeline

MOST_REGIMES = 3
NO_CLASS = "no class"


class Charts:
    """What a study has to draw."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.attribution = outcome, Attribution(outcome)

    @cached_property
    def whole(self) -> dict[str, Chart]:
        """Those of the account and of the vote, over all markets."""
        outcome, attribution = self.outcome, self.attribution
        charts = account_charts(outcome)
        if outcome.first_walk.plan.blocks:
            charts["blocks"] = split_chart("Blocks over time", attribution.blocks)
        charts["families"] = split_chart("Expert families over time", attribution.families)
        if len(outcome.walks) > 1:
            charts["experts"] = leans_chart(attribution.leans, outcome.book.dates[-1])
            net = by_market(outcome.book, lambda profit: profit.gross - profit.costs)
            groups = by_class(net, self.classes) if self.classes else net
            title = f"Profit over time, by {'asset class' if self.classes else 'market'}"
            charts["classes"] = profits_chart(title, groups[groups.sum().abs().sort_values().index[::-1]])
        return charts

    @cached_property
    def classes(self) -> dict[str, str]:
        """Each market's asset class. Empty if none is stated."""
        stated = {name: walk.markets.traded.asset_class for name, walk in self.outcome.walks.items()}
        return {name: own or NO_CLASS for name, own in stated.items()} if any(stated.values()) else {}

    @property
    def widest_market(self) -> str:
        """The one whose blocks took the most inputs in all, and so shows the most of the pooled fits."""
        influences = self.attribution.influences
        return max(
            influences, key=lambda name: sum(len(own.window) for own in influences[name].links.values())
        )

    def timeline(self, market: str | None = None, room: float = 1.0) -> Timeline:
        """One market's, or that of them all."""
        influences = self.attribution.influences
        return Timeline(influences if market is None else {market: influences[market]}, room)

    def components(self, market: str, most: int = MOST_POINTS) -> dict[str, Chart]:
        """The correlations, and the regimes of the classifiers with the most say."""
        walk, families = self.outcome.walks[market], self.attribution.influences[market].families
        correlations = correlation_chart(walk, families)
        names = [
            name for own in families.values() for name in own if walk.plan.components[name].regime_outputs
        ]
        regimes = {f"{name}/regimes": regime_chart(walk, name, most) for name in names[:MOST_REGIMES]}
        return ({"correlations": correlations} if correlations else {}) | regimes

    def of_market(self, market: str) -> dict[str, Chart]:
        """Every chart of one market."""
        walk = self.outcome.walks[market]
        charts = {
            "price": price_chart(self.outcome.book.ledgers[market], MOST_POINTS),
            "timeline": self.timeline(market).chart(),
            "hierarchy": hierarchy_chart(self.attribution.influences[market]),
            **self.components(market),
        }
        for name in (*walk.plan.blocks, *walk.plan.collaborations):
            charts |= {f"{name}/{key}": drawn for key, drawn in model_charts(walk, name).items()}
        return charts


class Figures(Mapping[str, Any]):
    """The report's charts by name, each as a `plotly.graph_objects.Figure`."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def __getitem__(self, name: str) -> Any:
        from plotly.graph_objects import Figure

        if name not in self._charts:
            raise KeyError(f"there is no figure '{name}'. {suggest(name, self._charts)}")
        drawn = self._charts[name]
        title = {"title": {"text": label(drawn.title), "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 8}}}
        layout = drawn.figure["layout"] | {"template": "none", **title}
        traces = [
            trace | {"x": as_text(x)} if (x := np.asarray(trace.get("x"))).dtype.kind == "M" else trace
            for trace in drawn.figure["data"]
        ]
        return Figure(traces, layout).update_layout(margin_t=64, height=layout["height"] + 40)

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return f"Figures({list(self)})"

    @cached_property
    def _charts(self) -> dict[str, Chart]:
        source = Charts(self.outcome)
        charts = dict(source.whole)
        for market in self.outcome.walks:
            prefix = f"{market}/" if len(self.outcome.walks) > 1 else ""
            charts |= {prefix + name: drawn for name, drawn in source.of_market(market).items()}
        return charts
