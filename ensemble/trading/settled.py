"""What a live account did under earlier studies. It stands, whatever the costs and the markets are now."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats


@dataclass(frozen=True)
class Handover:
    """The account as one study left it to the next."""

    after: str
    """The date of the earlier study's last row."""
    wealth: float
    """As `Money` has it, at that close."""
    gross: float = 0.0
    """What the dropped markets made from then until they were sold. It counts on the next date."""
    costs: float = 0.0
    behind: Mapping[str, str] = field(default_factory=dict)
    """Markets whose last row was earlier, with its date."""


@dataclass(frozen=True, eq=False)
class Settled:
    """The published returns and closed trades up to the last change of study."""

    handover: Handover
    returns: pd.DataFrame
    """By date: the columns of returns.csv, and the `equity` at each close."""
    trades: pd.DataFrame

    @property
    def after(self) -> pd.Timestamp:
        """The last date that it covers."""
        return pd.DatetimeIndex(self.returns.index)[-1]

    def last_date_of(self, market: str) -> pd.Timestamp:
        """The last that it covers of one market."""
        date = self.handover.behind.get(market)
        return pd.Timestamp(date, tz=self.after.tz) if date else self.after

    def count(self, dates: pd.DatetimeIndex) -> int:
        """How many of these dates it covers."""
        return int(dates.searchsorted(self.after, "right"))

    def on(self, dates: pd.DatetimeIndex, column: str, compound: bool) -> Floats:
        """A column's returns on those of today's dates that it covers.

        The return of a date that only a dropped market had counts on the next one.
        """
        count = self.count(dates)
        returns = self.returns[column][dates[0] :].fillna(0.0)
        places = np.minimum(dates.searchsorted(returns.index), count - 1)
        is_alone = np.bincount(places, minlength=count) <= 1
        sums = np.bincount(places, returns, count)
        if not compound or is_alone.all():
            return np.asarray(sums, float)
        return np.where(is_alone, sums, (1 + returns).groupby(places).prod().reindex(range(count)) - 1)

    def equity_on(self, dates: pd.DatetimeIndex) -> Floats:
        """At the close of each of those dates."""
        equity = self.returns["equity"]
        own = equity.reindex(dates[: self.count(dates)], method="ffill").fillna(equity.iloc[0])
        return np.append(own.to_numpy()[:-1], equity.iloc[-1])

    def with_later(self, trades: pd.DataFrame) -> pd.DataFrame:
        """The settled trades, and those of today's `trades` that had not ended by then."""
        last_dates = trades["market"].map(self.last_date_of).astype(trades["exit_date"].dtype)
        later = trades[trades["open"] | (trades["exit_date"] > last_dates)]
        return (
            pd.concat([self.trades.astype(trades.dtypes[self.trades.columns]), later])
            if len(self.trades)
            else later
        )

    def before(self, returns: pd.DataFrame) -> pd.DataFrame:
        """Today's `returns`, with the settled ones in place of their first, just as they were."""
        earlier = self.returns.drop(columns="equity")
        return pd.concat([earlier, returns[returns.index > self.after]])
