"""Each market's part of the account, in figures: the profit and risk that it has had, and its risk now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, Ints
from ensemble.core.asset_classes import class_name
from ensemble.trading.account import Book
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

    gross: pd.DataFrame
    trading_costs: pd.DataFrame
    holding_costs: pd.DataFrame
    bars_per_year: float

    @classmethod
    def of(cls, book: Book) -> "Profits":
        """By market, in the study's order."""
        names = list(book.ledgers)
        columns = [book.quotes.panel.columns[name] for name in names]
        equity = book.marks.equity_before[:, None]
        tables = []
        for field in ("gross", "trading_cost", "holding_cost"):
            shares = book.marks.entries[field][:, columns]
            shares /= equity
            tables.append(pd.DataFrame(shares, book.dates.rename("date"), names, copy=False))
        gross, trading, holding = tables
        return cls(gross, trading, holding, book.bars_per_year)

    @property
    def costs(self) -> pd.DataFrame:
        """Of trading and of holding."""
        return self.trading_costs + self.holding_costs

    @cached_property
    def net(self) -> pd.DataFrame:
        """After costs."""
        return self.gross - self.costs

    @property
    def has_begun(self) -> Flags:
        """(dates, columns): true from each column's first trade on."""
        return np.logical_or.accumulate(self.net.to_numpy() != 0)

    def by_class(self, classes: pd.Series) -> "Profits":
        """Added up over the markets of each class."""
        members = pd.get_dummies(classes, dtype=float)
        gross, trading, holding = self.gross, self.trading_costs, self.holding_costs
        return Profits(gross @ members, trading @ members, holding @ members, self.bars_per_year)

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
                "gross": self.gross.to_numpy().mean(axis=0) * year,
                "trading_costs": self.trading_costs.to_numpy().mean(axis=0) * year,
                "holding_costs": self.holding_costs.to_numpy().mean(axis=0) * year,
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
