"""Each market's part of the account, in figures: the profit and risk that it has had, and its risk now."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.asset_classes import class_name
from ensemble.trading.account import Book
from ensemble.trading.ledger import BarProfit
from ensemble.trading.quotes import RISK_SHRINKAGE

NO_CLASS = "no class"


def asset_classes(book: Book) -> pd.Series:
    """Of each market, in the study's order. A class that is spelt in several ways goes by the first."""
    spellings = {"": NO_CLASS}
    classes = {}
    for name, ledger in book.ledgers.items():
        stated = ledger.forecast.market.asset_class or ""
        classes[name] = spellings.setdefault(class_name(stated), stated)
    return pd.Series(classes, dtype=object)


@dataclass(frozen=True, eq=False)
class Profits:
    """Shares of the account's equity by date, without interest, with a column for each market or class."""

    net: pd.DataFrame
    costs: pd.DataFrame
    """Of trading and of holding."""
    means: pd.DataFrame
    """A row each for the mean of `gross`, `trading_costs` and `holding_costs`."""
    bars_per_year: float

    @classmethod
    def of(cls, book: Book) -> "Profits":
        """By market, in the study's order."""
        names, dates = list(book.ledgers), book.dates.rename("date")
        net, costs = np.empty((2, len(names), len(dates)))
        means = np.empty((len(names), 3))
        places, equity = np.arange(len(dates)), book.marks.equity_before
        for market, name in enumerate(names):
            money = BarProfit(*book.marks.entries.of(book.quotes.panel.columns[name], places))
            gross = money.gross / equity
            trading, holding = money.trading_costs / equity, money.holding_costs / equity
            costs[market] = trading + holding
            net[market] = gross - costs[market]
            means[market] = gross.mean(), trading.mean(), holding.mean()
        return cls(
            pd.DataFrame(net.T, dates, names, copy=False),
            pd.DataFrame(costs.T, dates, names, copy=False),
            pd.DataFrame(means.T, ["gross", "trading_costs", "holding_costs"], names),
            book.bars_per_year,
        )

    @property
    def has_begun(self) -> Flags:
        """(dates, columns): true from each column's first trade on."""
        return np.logical_or.accumulate(self.net.to_numpy() != 0)

    def by_class(self, classes: pd.Series) -> "Profits":
        """Added up over the markets of each class."""
        members = pd.get_dummies(classes, dtype=float)
        return Profits(self.net @ members, self.costs @ members, self.means @ members, self.bars_per_year)

    def yearly(self) -> pd.DataFrame:
        """A row for each column, the most profitable first. A Sharpe ratio starts at the first trade."""
        net, year = self.net.to_numpy(), self.bars_per_year
        mean, whole = net.mean(axis=0), net.sum(axis=1)
        squares = np.einsum("ij,ij->j", net, net)
        bars_traded = self.has_begun.sum(axis=0)
        covariances = (whole - whole.mean()) @ net
        with np.errstate(divide="ignore", invalid="ignore"):  # A column may never have traded.
            traded_mean = mean * len(net) / bars_traded
            figures = {
                "net": mean * year,
                **{name: own.to_numpy() * year for name, own in self.means.iterrows()},
                "volatility": _deviation(squares, mean, len(net)) * np.sqrt(year),
                "sharpe": traded_mean / _deviation(squares, traded_mean, bars_traded) * np.sqrt(year),
                "risk_share": covariances / covariances.sum(),
            }
        return pd.DataFrame(figures, self.net.columns).sort_values("net", ascending=False, kind="stable")


def _deviation(squares: Floats, mean: Floats, count: Ints | int) -> Floats:
    """The standard deviation of a sample, from its sum of squares."""
    return np.asarray(
        np.sqrt(np.maximum(squares - count * mean**2, 0.0) / np.where(count > 1, count - 1, np.nan))
    )


def risk_now(book: Book) -> pd.DataFrame:
    """A row for each market, on the holdings that the last orders lead to. Figures are shares of equity.

    With each holding's signed annual volatility `v`, and the correlations `C` that sizing uses, the account's
    volatility is `sqrt(v @ C @ v)`. A market's `risk` is its term of that sum, `v * (C @ v) / volatility`. So
    the column adds up to the account's volatility, and a hedge has a negative entry.
    """
    panel, equity = book.quotes.panel, book.marks.equity[-1]
    exposure = np.zeros(len(panel.names))
    volatility = np.zeros(len(panel.names))
    for name, ledger in book.ledgers.items():
        held = ledger.holding.iloc[-1]
        if held and ledger.last_row is None:
            exposure[panel.columns[name]] = held * ledger.forecast.unit_value[-1] / equity
            volatility[panel.columns[name]] = held * ledger.forecast.unit_volatility[-1] / equity
    volatility = np.nan_to_num(volatility)
    pulls = volatility
    if panel.is_portfolio:
        [pulls] = panel.risk.correlations[-1].times(volatility[None], shrinkage=RISK_SHRINKAGE)
    whole = np.sqrt(volatility @ pulls) or np.inf
    risk = volatility * pulls / whole
    figures = {
        "exposure": exposure,
        "volatility": np.abs(volatility),
        "risk": risk,
        "risk_share": risk / whole,
    }
    table = pd.DataFrame(figures, list(panel.names)).loc[list(book.ledgers)]
    table.insert(0, "asset_class", asset_classes(book))
    return table.rename_axis("market")
