"""Where the account stands after its last bar: what it holds and why, its risk, what its capital costs."""

import math
import shlex
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.window import show_date
from ensemble.evidence.decay import RECENT_YEARS, recent_rows
from ensemble.evidence.outcome import Outcome
from ensemble.report import remarks, tables
from ensemble.report.attribution import Attribution
from ensemble.report.by_market import NO_CLASS, risk_now
from ensemble.report.capital import priced_out
from ensemble.report.markup import shown
from ensemble.trading.account import Book
from ensemble.trading.metrics import performance
from ensemble.trading.moves import FILL_WORDS
from ensemble.trading.orders import Order, by_market

MOST_REASONS = 8
REASON_HEADINGS = pd.Index(["Side", "Adds"], dtype=object)
LEAST_REASON = 0.0005
"""Less than this, added to a score, would be written as 0."""


class RiskNow:
    """The risk of the holdings that the last orders lead to."""

    def __init__(self, book: Book) -> None:
        self.book = book
        self.by_market = risk_now(book)

    def sentence(self) -> str:
        """The volatility to expect. Empty if nothing is held."""
        book, volatility = self.book, self.by_market["risk"].sum()
        if not volatility:
            return ""
        target = f", against a target of {book.execution.target_volatility:.0%}" * book.targets_volatility
        money = volatility * book.marks.equity[-1] / math.sqrt(book.bars_per_year)
        return (
            f"Expect a volatility of {volatility:.1%} a year{target}: about {money:,.0f} up or down in a bar."
        )

    def share(self, order: Order, form: str) -> str:
        """Of the order's market, as text. Empty if it is not held."""
        return shown(self.by_market["risk_share"][order.market], form) if order.holding else ""

    def classes_table(self) -> pd.DataFrame:
        """By asset class, the riskiest first. Empty where none is stated, or nothing is held."""
        held = self.by_market[self.by_market["volatility"] > 0]
        if (held["asset_class"] == NO_CLASS).all():
            return pd.DataFrame()
        sides = held.assign(long=held["exposure"] > 0, short=held["exposure"] < 0)
        classes = sides.groupby("asset_class").sum().sort_values("risk", ascending=False)
        figures = {
            "Share of risk": ("risk_share", ".0%"),
            "Markets long": ("long", ".0f"),
            "Markets short": ("short", ".0f"),
        }
        return tables.tabulate(figures, classes.to_dict("index")).T


class Today:
    """The tables and sentences of the page's first section. A table is a DataFrame of text."""

    def __init__(self, outcome: Outcome, attribution: Attribution) -> None:
        self.outcome = outcome
        self.book = outcome.book
        self.attribution = attribution
        self.is_current = remarks.is_current(outcome)
        self.orders = by_market(outcome.orders)
        self.risk = RiskNow(self.book)
        self._added_now: dict[Any, dict[Any, float]] = attribution.families.added_now.to_dict("index")

    @property
    def fills(self) -> str:
        """When the orders fill."""
        return " or ".join(dict.fromkeys(FILL_WORDS[order.fill] for order in self.outcome.orders))

    def last_date(self, market: str) -> str:
        """That of its latest score."""
        return show_date(self.outcome.walks[market].score.index[-1])

    def how_to_explain(self, market: str) -> str:
        """The command that gives the whole tree behind its latest score."""
        choice = ["--market", market] if len(self.outcome.walks) > 1 else []
        return shlex.join(["ensemble", "explain", "FOLDER", self.last_date(market)[:10], *choice])

    def holdings_table(self) -> pd.DataFrame:
        """A row for each market: the largest orders first, then the holdings by their share of the risk."""
        stale = remarks.stale_markets(self.outcome)
        rows = {}
        grouped = self.orders.values()
        for *leaving, order in sorted(grouped, key=lambda own: max(map(self._importance, own)), reverse=True):
            ledger = self.book.ledgers[order.market]
            note = "" if ledger.last_row is None else "Closed out"
            if order.market in stale:
                note = remarks.how_far_behind(self.outcome, stale[order.market])
            rows[order.market] = {
                "Order": "; ".join(_order_words(one, bool(leaving)) for one in (*leaving, order))
                if self.is_current
                else "",
                "Month": order.contract or "",
                "Holding": f"{order.holding:+,}" if order.holding else "0",
                "Unrounded": shown(ledger.fraction[-1] * ledger.forecast.real_units, "+,.2f"),
                "Weight": self._share_of_equity(order),
                "Bound by": order.limit or "",
                "Share of risk": self.risk.share(order, ".0%"),
                "Score": shown(ledger.forecast.score.iloc[-1], "+.2f"),
                "Mostly from": self._main_reason(order.market),
                "Last close": shown(order.reference_price, ",.7g"),
                "Stop": "" if order.stop is None else shown(order.stop, ",.7g"),
                "Ticker": "" if order.ticker in (None, order.market) else str(order.ticker),
                "Prices": note,
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table.loc[:, (table != "").any()]

    @property
    def in_play(self) -> int:
        """How many markets are held or traded. They head the `holdings_table`."""
        return len({order.market for order in self.outcome.orders if order.holding or order.quantity})

    def reasons_table(self, market: str) -> pd.DataFrame:
        """Which way each family of experts points, the weightiest first, down to the score."""
        score = self.outcome.walks[market].score.iloc[-1]
        added = {name: part for name, part in self._added_now[market].items() if abs(part) >= LEAST_REASON}
        reasons = sorted(added.items(), key=lambda reason: -abs(reason[1]))
        if not reasons:
            return pd.DataFrame()
        if len(reasons) > MOST_REASONS:
            others = [part for _, part in reasons[MOST_REASONS - 1 :]]
            reasons[MOST_REASONS - 1 :] = [(f"{len(others):,} others", sum(others))]
        rows = {family: [_side(part), shown(part, "+.3f")] for family, part in reasons}
        if abs(rest := score - sum(added.values())) >= LEAST_REASON:
            rows["How the blocks combine them"] = ["", shown(rest, "+.3f")]
        rows["The score"] = [_side(score), shown(score, "+.3f")]
        names = pd.Index(list(rows), dtype=object)
        return pd.DataFrame(np.array(list(rows.values())), names, REASON_HEADINGS, object)

    def capital_table(self) -> pd.DataFrame:
        """The markets whose usual position was under half a lot in the last year."""
        rows = {}
        for market in priced_out(self.book):
            rows[market.name] = {
                "Usual position, in lots": shown(market.usual_lots, ".2f"),
                "Last held": market.last_held or "Never",
                "Capital for one lot": shown(market.capital_needed, ",.0f"),
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def on_the_capital(self) -> str:
        """What whole lots have lately done to the result, where that shows."""
        book = self.book
        if book.ruin or not tables.rounding_shows(self.outcome):
            return ""
        recent = recent_rows(book.dates)
        rows = slice(None) if recent is None else recent
        when = "So far" if recent is None else f"In the last {RECENT_YEARS} years"
        whole, ideal = (
            performance(own.net[rows], book.bars_per_year, book.compound, book.cash[rows])
            for own in (book, book.ideal)
        )
        return (
            f"{when}, whole lots made {shown(whole['annual_return'], '.1%')} a year at a Sharpe ratio of "
            f"{whole['sharpe']:z.2f}. Fractions would have made {shown(ideal['annual_return'], '.1%')} at "
            f"{ideal['sharpe']:z.2f}."
        )

    def _share_of_equity(self, order: Order) -> str:
        """A contract in points has no value to give."""
        if not order.holding or self.book.ledgers[order.market].forecast.in_points:
            return ""
        return shown(self.risk.by_market["exposure"][order.market], ".0%")

    def _importance(self, order: Order) -> tuple[bool, float, bool, float]:
        risk = abs(self.risk.by_market["risk"][order.market])
        return bool(order.quantity), order.value or 0.0, bool(order.holding), risk

    def _main_reason(self, market: str) -> str:
        """The family that adds the most on the score's side."""
        side = np.sign(self.outcome.walks[market].score.iloc[-1])
        support = {family: part * side for family, part in self._added_now[market].items()}
        best = max(support, key=support.__getitem__, default="")
        return str(best) if support.get(best, 0.0) >= LEAST_REASON else ""


def _order_words(order: Order, with_month: bool) -> str:
    words = f"{order.action.title()} {order.quantity:,}" if order.quantity else "None"
    return f"{words} of {order.contract}" if with_month else words


def _side(value: float) -> str:
    return "▲ Long" if value > 0 else "▼ Short" if value < 0 else ""
