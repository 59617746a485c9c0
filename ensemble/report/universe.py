"""What a universe's report has in place of a panel for each market, which would make it too large."""

from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.data.suspect_bars import KINDS
from ensemble.engine.track import UNIVERSE
from ensemble.evidence.outcome import Outcome
from ensemble.report import look
from ensemble.report.attribution import Influence
from ensemble.report.by_market import NO_CLASS, asset_classes
from ensemble.report.look import MOST_POINTS, Chart, time_chart
from ensemble.report.market_charts import model_charts, price_chart
from ensemble.report.markup import shown
from ensemble.report.timeline import Timeline
from ensemble.report.today import RiskNow
from ensemble.report.vote_charts import hierarchy_chart
from ensemble.trading.orders import Order

AT_EACH_END, MOST_CLASSES, MOST_SUSPECTS = 10, 40, 500


class UniverseView:
    """The tables and charts of a universe as a whole. A table is a DataFrame of text."""

    sections = ("holdings", "live", "verdict", "selection", "returns", "luck", "members", "pool", "data")
    """Of its page, in templates/sections."""

    def __init__(self, outcome: Outcome, suspect_bars: pd.DataFrame | None = None) -> None:
        self.outcome = outcome
        self.book = outcome.book
        self.panel = outcome.first_walk.panel
        self.walk = outcome.judged[UNIVERSE]
        self.suspect_bars = pd.DataFrame() if suspect_bars is None else suspect_bars

    @cached_property
    def influence(self) -> Influence:
        """The one vote that served all members."""
        return Influence(self.walk)

    @cached_property
    def risk(self) -> RiskNow:
        """Of today's holdings."""
        return RiskNow(self.book)

    @cached_property
    def in_play(self) -> list[Order]:
        """The orders of the markets that are held or traded now."""
        return [order for order in self.outcome.orders if order.holding or order.quantity]

    def holdings_table(self) -> pd.DataFrame:
        """Each of those: the largest orders first, and then by rank."""
        scores = self._scores_today()
        ranks = scores.rank(ascending=False, method="min")
        rows = {}
        for order in sorted(self.in_play, key=lambda one: (-(one.value or 0), ranks.get(one.market, np.inf))):
            weight = self.risk.by_market["exposure"][order.market]
            rows[order.market] = {
                "Order": f"{order.action.title()} {order.quantity:,}" if order.quantity else "None",
                "Holding": f"{order.holding:,}",
                "Weight": shown(weight, ".1%") if order.holding else "",
                "Share of risk": self.risk.share(order, ".1%"),
                "Rank": shown(ranks.get(order.market), ",.0f"),
                "Score": shown(scores.get(order.market), "+.3f"),
                "Last close": shown(order.reference_price, ",.6g"),
                "Decided on": order.date,
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        today = show_date(self.book.dates[-1])
        is_all_today = all(order.date == today for order in self.in_play)
        return table.drop(columns="Decided on") if rows and is_all_today else table

    def extremes_tables(self) -> dict[str, pd.DataFrame]:
        """The markets that made the most, and those that lost the most."""
        markets = self._by_market.drop(columns="asset_class").sort_values("net")
        ends = {
            "Made the most": markets[markets["net"] > 0].tail(AT_EACH_END)[::-1],
            "Lost the most": markets[markets["net"] < 0].head(AT_EACH_END),
        }
        return {heading: _written(table) for heading, table in ends.items() if len(table)}

    def classes_table(self) -> pd.DataFrame:
        """The same figures by asset class, the largest holdings first. Empty where none is stated."""
        classes = self._by_market.groupby("asset_class").sum()
        if list(classes.index) == [NO_CLASS]:
            return pd.DataFrame()
        largest = classes["now"].abs().sort_values(ascending=False, kind="stable").index[:MOST_CLASSES]
        return _written(classes.loc[largest])

    def vote_table(self) -> pd.DataFrame:
        """Each block's share of the vote."""
        blocks = list(self.walk.plan.blocks)
        shares = self.influence.share[:, [self.influence.columns[name] for name in blocks]]
        table = pd.DataFrame({"Vote now": shares[-1], "Mean vote": shares.mean(axis=0)}, blocks)
        return table.map(shown, form=".0%")

    def suspects_table(self) -> pd.DataFrame:
        """The latest first."""
        rows = []
        for bar in self.suspect_bars.tail(MOST_SUSPECTS)[::-1].to_dict("records"):
            figures = shown(bar["change"], "+,.1%"), shown(bar["times_usual_volume"], ",.1f")
            rows.append((bar["market"], KINDS[bar["kind"]], show_date(bar["date"]), *figures))
        headings = ["Market", "Sign", "Date", "Change in the file", "Times usual volume"]
        return pd.DataFrame(rows, columns=headings).set_index("Market")

    def charts(self) -> dict[str, Chart]:
        """By name."""
        panel, book = self.panel, self.book
        members = (panel.is_member & panel.is_live).sum(axis=1)[book.quotes.rows]
        held = np.count_nonzero(book.marks.entries["held"], axis=1)
        traces = [
            look.line(pd.Series(members, book.dates), "Members with a price", look.GREY, MOST_POINTS, 1.6),
            look.line(pd.Series(held, book.dates), "Held", look.BLUE, MOST_POINTS, 1.6),
        ]
        axis = {"rangemode": "tozero"}
        return {"members": time_chart("Members", traces, "", 240, hovermode="x unified", yaxis=axis)}

    def more_charts(self) -> dict[str, Chart]:
        """Those that only `Result.figures` has by name."""
        charts = {}
        if self.walk.plan.blocks:
            charts["timeline"] = Timeline({UNIVERSE: self.influence}).chart()
            charts["hierarchy"] = hierarchy_chart(self.influence)
        for block in self.walk.plan.blocks:
            charts |= {f"{block}/{key}": drawn for key, drawn in model_charts(self.walk, block).items()}
        for order in self.in_play:
            charts[f"{order.market}/price"] = price_chart(self.book.ledgers[order.market], MOST_POINTS)
        return charts

    def _scores_today(self) -> pd.Series:
        """Each member's latest, as the account ranks them: one that lacks today's bar keeps its last."""
        scores, is_ranked = {}, self.panel.is_member[-1] & self.panel.is_live[-1]
        for name, walk in self.outcome.walks.items():
            if is_ranked[self.panel.columns[name]]:
                scores[name] = walk.score.iloc[-1]
        return pd.Series(scores, dtype=float)

    @cached_property
    def _by_market(self) -> pd.DataFrame:
        """Net profit and costs, as shares of equity a year; the mean weight, and that at the last close."""
        marks, entries = self.book.marks, self.book.marks.entries
        yearly = self.book.bars_per_year / len(self.book.dates) / marks.equity_before
        costs = yearly @ entries["trading_cost"] + yearly @ entries["holding_cost"]
        weights = np.nan_to_num(entries["held"] * marks.quotes.table["exposure"], copy=False)
        weights /= marks.equity[:, None]
        columns = {
            "net": yearly @ entries["gross"] - costs,
            "costs": costs,
            "mean": weights.mean(axis=0),
            "now": weights[-1],
        }
        table = pd.DataFrame(columns, list(self.panel.names))
        return table.assign(asset_class=asset_classes(self.book))


def _written(figures: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "Net a year": figures["net"].map(lambda value: shown(value, "+.2%")),
        "Costs a year": figures["costs"].map(lambda value: shown(value, ".2%")),
        "Mean weight": figures["mean"].map(lambda value: shown(value, ".1%")),
        "Weight now": figures["now"].map(lambda value: shown(value, ".1%")),
    }
    return pd.DataFrame(columns)
