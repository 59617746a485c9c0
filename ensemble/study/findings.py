"""A finished study's tables and figures."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble.evidence.outcome import Outcome
from ensemble.report.by_market import Profits, asset_classes, risk_now
from ensemble.report.display import as_html, as_text
from ensemble.report.page import Figures
from ensemble.store.shown import shown_columns
from ensemble.study.config import StudyConfig
from ensemble.study.new_rows import output_rows, signal_rows
from ensemble.study.prices import Prices
from ensemble.trading.orders import Order


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What a study found. Each table has the columns of the CSV file of its name."""

    config: StudyConfig
    prices: Prices
    outcome: Outcome
    replaced: Path | None = None
    """Where the published rows that this run replaced are kept."""
    notes: tuple[str, ...] = ()
    """What to know about the folder that it was saved in."""

    @cached_property
    def signals(self) -> pd.DataFrame:
        """`date`, `market`, `score`, `signal`, `position`, `window` and `holding`, for out-of-sample bars."""
        pieces = []
        for rows in signal_rows(self.outcome):
            shown = rows[rows["is_shown"]] if "is_shown" in rows else rows
            pieces.append(shown[shown_columns(rows.columns)])
        return pd.concat(pieces, ignore_index=True)

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """Each supervisor's decision in each window, market by market, or once for a universe."""
        tables = {name: walk.decisions for name, walk in self.outcome.judged.items()}
        return pd.concat(tables, names=["market"]).reset_index("market").reset_index(drop=True)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """`date`, `market`, and a column for each component, block and collaboration. NaN is no opinion."""
        dtype = np.float32 if self.outcome.is_universe else float
        tables = {name: output_rows(name, walk, dtype).frame() for name, walk in self.outcome.walks.items()}
        return pd.concat(tables, names=["market", "date"]).swaplevel().reset_index(allow_duplicates=True)

    @property
    def returns(self) -> pd.DataFrame:
        """`net`, `gross` and `benchmark`, and `base` and `cash` where set. `date` is also the index."""
        returns, settled = self.outcome.book.returns, self.outcome.settled
        returns = (settled.before(returns) if settled else returns).rename_axis("date")
        return returns.reset_index().set_axis(returns.index.rename(None))

    @property
    def returns_by_market(self) -> pd.DataFrame:
        """(dates, markets): net returns on the whole account's equity. With interest they add up to `net`."""
        return Profits.of(self.outcome.book).net

    @property
    def profit_by_market(self) -> pd.DataFrame:
        """A row for each market, the most profitable first, over all dates.

        `net`, `gross`, `trading_costs`, `holding_costs` and `volatility` are yearly shares of the account's
        equity. Then come `sharpe`, `risk_share`, the net profit in `money`, and `asset_class`.
        """
        book = self.outcome.book
        profits = Profits.of(book)
        money = profits.net.mul(book.marks.equity_before, axis=0).sum()
        return profits.yearly().assign(money=money, asset_class=asset_classes(book)).rename_axis("market")

    @property
    def risk_by_market(self) -> pd.DataFrame:
        """A row for each market, on today's holdings, as shares of equity.

        `exposure` is signed, `volatility` is the holding's own in a year, and `risk` is what it adds to the
        account's. So `risk` adds up to that volatility, and `risk_share` to 1.
        """
        return risk_now(self.outcome.book)

    @property
    def trades(self) -> pd.DataFrame:
        """A row for each stay on one side of a market, with its profit and cost in money."""
        return self.outcome.book.trades

    @property
    def suspect_bars(self) -> pd.DataFrame:
        """`date`, `market`, `kind`, `change` and `times_usual_volume` of a universe's suspect bars."""
        return self.prices.suspect_bars.copy()

    @property
    def orders(self) -> list[Order]:
        """The next order for each traded market."""
        return self.outcome.orders

    @property
    def summary(self) -> dict[str, Any]:
        """The figures, the verdict and the next orders, as in summary.json."""
        return self.outcome.summary

    @cached_property
    def figures(self) -> Figures:
        """The report's charts by name, as plotly figures."""
        return Figures(self.outcome)

    def __repr__(self) -> str:
        return as_text(self.outcome)

    def _repr_html_(self) -> str:
        return as_html(self.outcome)
