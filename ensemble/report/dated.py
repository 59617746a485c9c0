"""Tables that follow the dates chosen on the page.

Each is written out for the whole record. For other dates, tables.js works its cells out from sums over short
periods, which take far less room than every bar of every market would.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ensemble.core.arrays import Floats, Ints
from ensemble.evidence.outcome import Outcome
from ensemble.report import look, tables
from ensemble.report.attribution import Split, folded
from ensemble.report.by_market import Profits
from ensemble.report.markup import shown
from ensemble.trading.account import Book
from ensemble.trading.metrics import book_performance

SPANS = {
    "10 years": pd.DateOffset(years=10),
    "5 years": pd.DateOffset(years=5),
    "3 years": pd.DateOffset(years=3),
    "1 year": pd.DateOffset(years=1),
    "3 months": pd.DateOffset(months=3),
    "1 week": pd.DateOffset(weeks=1),
    "1 day": pd.DateOffset(days=1),
}
FEWEST_BARS_IN_SPAN = 15
MOST_PERIODS, MOST_CELLS, MOST_PARTS = 1000, 20_000, 16
LEAST_SHARE = 0.01
"""Parts with less of the vote share one row."""
LEAST_GROWTH = 1e-30
"""Stands in for a bar that lost everything, which has no logarithm."""


def spans(dates: pd.DatetimeIndex) -> dict[str, int]:
    """The page's buttons, each with the row of its first bar."""
    firsts = {name: int(dates.searchsorted(dates[-1] - span, "right")) for name, span in SPANS.items()}
    return {name: row for name, row in firsts.items() if 0 < row <= len(dates) - FEWEST_BARS_IN_SPAN}


class Dated(NamedTuple):
    """A table of text for the whole record, with what tables.js needs for any other dates."""

    table: pd.DataFrame
    data: dict[str, Any]


class Periods:
    """The account's dates in periods as short as a table of so many `series` has room for.

    The latest bars stand alone, and each of the page's buttons starts a period, so that those are exact.
    """

    def __init__(self, book: Book, series: int) -> None:
        self.book = book
        self.firsts = _first_rows(book.dates, min(MOST_PERIODS, MOST_CELLS // series))
        self.lasts = np.append(self.firsts[1:], len(book.dates)) - 1

    def sums(self, values: ArrayLike) -> Floats:
        """(series, periods), from values by date: one series, or a column for each."""
        columns = np.asarray(values, float).reshape(len(self.book.dates), -1)
        return np.add.reduceat(columns, self.firsts).T

    def path(self, returns: Floats) -> dict[str, Floats]:
        """What it takes to join periods into one equity curve, which is in logarithms if it compounds.

        That is each period's `growth`, its `high` and `low` from where it began, and its own deepest `fall`.
        """
        steps = np.log(np.maximum(1 + returns, LEAST_GROWTH)) if self.book.compound else returns
        period = np.repeat(np.arange(len(self.firsts)), self.lasts + 1 - self.firsts)
        curve = pd.DataFrame(steps).groupby(period).cumsum()
        fall = curve.groupby(period).cummax() - curve
        return {
            "growth": self.sums(steps),
            "high": curve.groupby(period).max().to_numpy().T,
            "low": curve.groupby(period).min().to_numpy().T,
            "fall": fall.groupby(period).max().to_numpy().T,
        }

    def table(
        self, table: pd.DataFrame, formulas: Mapping[str, str], sums: Mapping[str, Floats], **flags: bool
    ) -> Dated:
        """`formulas` has, by heading, a format, a function of tables.js and the `sums` that it is given."""
        book, dates = self.book, look.dates(self.book.dates)
        terms = {"year": book.bars_per_year, "compound": book.compound}
        ends = {"firsts": dates[self.firsts], "lasts": dates[self.lasts]}
        return Dated(table, {"formulas": dict(formulas), "sums": dict(sums), **terms, **ends, **flags})


def _first_rows(dates: pd.DatetimeIndex, most: int) -> Ints:
    if len(dates) <= most:
        return np.arange(len(dates))
    months = np.asarray(dates.year * 12 + dates.month - 1)
    days = months * 31 + np.asarray(dates.day)
    for periods in (days, months, months // 3, months // 12):
        firsts = np.flatnonzero(np.diff(periods, prepend=-1))
        if len(firsts) <= most:
            break
    latest = np.arange(len(dates) - most // 4, len(dates))
    return np.unique(np.concatenate([firsts, latest, np.array(list(spans(dates).values()), int)]))


def performance(outcome: Outcome) -> Dated:
    """The account beside its variants and its benchmark."""
    book = outcome.book
    columns = {"Net": (book, "net"), "Gross": (book, "gross")}
    if tables.rounding_shows(outcome):
        columns["Net, in fractions"] = (book.ideal, "net")
    for sizing, other in list(outcome.books_by_sizing.items())[1:]:
        columns[f"Net, {sizing} sizing"] = (other, "net")
    if book.base:
        columns["Base"] = (book.base, "net")
    columns[tables.benchmark_name(book)] = (book, "benchmark")
    whole = {heading: book_performance(*column) for heading, column in columns.items()}

    counts = _side_by_side(own.is_solvent | (kind == "benchmark") for own, kind in columns.values())
    returns = counts * _side_by_side(own.returns[kind] for own, kind in columns.values())
    excess = returns - counts * book.cash[:, None]
    periods = Periods(book, len(columns))
    sums = periods.path(returns) | {
        "bars": periods.sums(counts),
        "returns": periods.sums(returns),
        "squares": periods.sums(returns**2),
        "excess": periods.sums(excess),
        "excess_squares": periods.sums(excess**2),
        "downside": periods.sums(np.minimum(excess, 0.0) ** 2),
    }
    formulas = {
        "Sharpe ratio": ".2f sharpe excess excess_squares bars",
        "Annual return": ".1% annualReturn growth bars",
        "Volatility": ".1% volatility returns squares bars",
        "Worst drawdown": ".1% drawdown",
        "Total return": ".1% totalReturn growth",
        "Sortino ratio": ".2f sortino excess downside bars",
    }
    return periods.table(tables.tabulate(tables.PERFORMANCE, whole), formulas, sums)


def trading(outcome: Outcome) -> Dated:
    """How it traded, and what that cost. A trade counts on the date of its exit."""
    book, trades = outcome.book, outcome.book.trades
    exits = book.dates.searchsorted(trades["exit_date"])
    net = trades["net"].to_numpy()
    by_trade = {
        "trades": np.ones(len(net)),
        "winners": net > 0,
        "won": np.maximum(net, 0.0),
        "lost": np.maximum(-net, 0.0),
        "bars_held": trades["bars"].to_numpy(),
    }
    by_date: dict[str, np.ndarray] = {
        name: np.bincount(exits, values, len(book.dates)) for name, values in by_trade.items()
    }
    held = book.latest(ledger.holding.to_numpy() * ledger.unit_exposure for ledger in book.ordered)
    exposure = np.abs(held).sum(axis=1) * book.is_solvent
    by_date |= {
        "bars": np.ones(len(book.dates)),
        "invested": exposure > 0,
        "exposure": exposure,
        "orders": np.count_nonzero(book.marks.entries["traded"], axis=1),
        "costs": book.costs,
    }
    formulas = {
        "Trades": ".0f total trades",
        "Winning trades": ".0% ratio winners trades",
        "Profit factor": ".2f ratio won lost",
        "Bars in a trade": ".1f ratio bars_held trades",
        "Time in the market": ".0% ratio invested bars",
        "Average exposure": ".0% ratio exposure bars",
        "Orders a year": ".0f yearly orders bars",
        "Costs a year": ".2% yearly costs bars",
    }
    periods = Periods(book, 1)
    table = tables.tabulate(tables.TRADING, {"": outcome.summary["trades"] | outcome.summary["exposure"]})
    if book.base:  # An allocation is one long stay in each market.
        table = table.drop(["Trades", "Winning trades", "Profit factor", "Bars in a trade"])
    return periods.table(table, formulas, {name: periods.sums(values) for name, values in by_date.items()})


def tilt(outcome: Outcome) -> Dated:
    """The mean return, split between the base allocation and the tilt."""
    book = outcome.book
    assert book.base
    own = book.net - book.base.net
    by_date = {
        "bars": np.ones(len(own)),
        "net": book.net,
        "base": book.base.net,
        "tilt": own,
        "squares": own**2,
    }
    formulas = {
        "Mean return a year": ".2% yearly net bars",
        "From the base": ".2% yearly base bars",
        "From the tilt": ".2% yearly tilt bars",
        "Tracking error": ".2% volatility tilt squares bars",
        "Information ratio": ".2f sharpe tilt squares bars",
    }
    periods, table = Periods(book, 1), tables.tabulate(tables.TILT, {"": outcome.summary["attribution"]})
    return periods.table(table, formulas, {name: periods.sums(values) for name, values in by_date.items()})


def picks(outcome: Outcome) -> Dated:
    """What was held, beside equal weights in the members."""
    book, held = outcome.book, outcome.picks
    assert held
    excess = held.excess.to_numpy() * book.is_solvent
    by_date = {
        "bars": np.ones(len(excess)),
        "solvent": book.is_solvent,
        "excess": excess,
        "squares": excess**2,
        "gross": excess + book.costs * book.is_solvent,
        "own": book.excess,
        "market": held.market,
        "market_squares": held.market**2,
        "products": book.excess * held.market,
        "exposure": held.net_exposure,
        "held": np.count_nonzero(held.weights, axis=1),
    }
    formulas = {
        "Excess a year": "+.1% yearly excess solvent",
        "Before costs": "+.1% yearly gross solvent",
        "Tracking error": ".1% volatility excess squares solvent",
        "Information ratio": ".2f sharpe excess squares solvent",
        "Beta": ".2f slope products own market market_squares bars",
        "Net exposure": ".0% ratio exposure bars",
        "Markets held": ".0f ratio held bars",
    }
    periods, table = Periods(book, 1), tables.tabulate(tables.PICKS, {"": outcome.summary["selection"]})
    return periods.table(table, formulas, {name: periods.sums(values) for name, values in by_date.items()})


def profit(book: Book, profits: Profits) -> Dated:
    """Profit, risk and costs by market or by class, the most profitable first."""
    yearly = profits.yearly()
    yearly["costs"] = yearly["trading_costs"] + yearly["holding_costs"]
    table = tables.tabulate(tables.PROFIT, yearly.to_dict("index")).T

    net, ranked = profits.net.to_numpy(), profits.net.columns.get_indexer(yearly.index)
    whole = net.sum(axis=1, keepdims=True)
    periods = Periods(book, len(yearly))
    sums = {
        "bars": periods.sums(np.ones(len(net))),
        "bars_traded": periods.sums(profits.has_begun)[ranked],
        "net": periods.sums(net)[ranked],
        "squares": periods.sums(net**2)[ranked],
        "products": periods.sums(net * whole)[ranked],
        "whole": periods.sums(whole),
        "whole_squares": periods.sums(whole**2),
        "costs": periods.sums(profits.costs)[ranked],
    }
    formulas = {
        "Net a year": "+.2% yearly net bars",
        "Volatility": ".1% volatility net squares bars",
        "Sharpe ratio": ".2f sharpe net squares bars_traded",
        "Share of risk": ".1% slope products net whole whole_squares bars",
        "Costs a year": ".2% yearly costs bars",
    }
    return periods.table(table, formulas, sums, isRanked=True)


def split(book: Book, parts: Split) -> Dated:
    """Each block's or family's share of the vote and what it earned, down to the account's own return."""
    is_notable = (parts.shares.mean() >= LEAST_SHARE) | (parts.shares.iloc[-1] >= LEAST_SHARE)
    rows = min(int(np.flatnonzero(is_notable).max(initial=0)) + 2, MOST_PARTS)
    shares, earned = folded(parts.shares, rows), folded(parts.earned, rows)
    gross, net = _gross(book), book.net
    if book.base:
        gross, net = gross - _gross(book.base), net - book.base.net
    rest = {
        "Held with no forecast behind it": gross - earned.sum(axis=1).to_numpy(),
        "Costs" if book.execution.cash is None else "Costs and interest": net - gross,
    }
    rest = {name: own for name, own in rest.items() if abs(own.mean()) * book.bars_per_year >= 5e-5}
    rest["The tilt, net" if book.base else "The account, net"] = net
    returns = pd.concat([earned, pd.DataFrame(rest, book.dates)], axis=1)
    votes = shares.reindex(book.dates, method="ffill").fillna(0.0)
    no_vote = [""] * len(rest)
    columns = {
        "Vote now": [shown(share, ".0%") for share in shares.iloc[-1]] + no_vote,
        "Mean vote": [shown(share, ".0%") for share in votes.mean()] + no_vote,
        "Earned a year": [shown(mean, "+.2%") for mean in returns.mean() * book.bars_per_year],
    }
    periods = Periods(book, returns.shape[1])
    sums = {
        "bars": periods.sums(np.ones(len(net))),
        "votes": periods.sums(votes),
        "earned": periods.sums(returns),
    }
    formulas = {"Mean vote": ".0% ratio votes bars", "Earned a year": "+.2% yearly earned bars"}
    return periods.table(pd.DataFrame(columns, returns.columns), formulas, sums)


def _gross(book: Book) -> Floats:
    return np.asarray(book.marks.totals["gross"] / book.marks.equity_before)


def _side_by_side(columns: Iterable[ArrayLike]) -> Floats:
    return np.column_stack(list(columns)).astype(float)
