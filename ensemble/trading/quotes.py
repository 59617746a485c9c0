"""The panel's prices and costs, laid out in money as the account's step reads them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, Ints, Records, blanks_as_zero, shift
from ensemble.core.panel import Panel
from ensemble.core.risk import RENEW_EVERY, is_frozen
from ensemble.data.bar_size import DAY, naive_times
from ensemble.trading.costs import BASIS_POINT
from ensemble.trading.execution import Rebalance
from ensemble.trading.forecast import Forecast
from ensemble.trading.halts import cannot_trade
from ensemble.trading.layouts import Day, Factors, Quote, Rules, Terms, blank
from ensemble.trading.limits import account_caps, market_limits, most_lots_traded, refuse_unknowable
from ensemble.trading.money import cash_rates, years_elapsed
from ensemble.trading.record_table import Lookup, RecordTable

RISK_SHRINKAGE = 0.1
"""Correlations that measure risk are shrunk a little toward none, so that no hedge looks perfect."""
LONGEST_HALT = 365 * DAY
"""After so long with no bar a market is taken for delisted, and a holding in it ties up no more money."""


class Quotes:
    """All that the account knows of a panel's markets, apart from what their scores ask for.

    Its `dates` are those of the panel on which any market has a row. Its records have a column for each of
    the panel's markets, and one with no forecast is never traded. Where a method takes an array for each
    market, they come in the order of `forecasts`. An array *by row* has those end to end, and then a blank.
    """

    def __init__(self, panel: Panel, forecasts: Mapping[str, Forecast]) -> None:
        self.panel = panel
        self.names = sorted(forecasts)
        self.forecasts = [forecasts[name] for name in self.names]
        self.columns = [panel.columns[name] for name in self.names]
        self.execution = self.forecasts[0].execution
        """For the settings that all markets share."""
        refuse_unknowable(forecasts)

        own_rows = [panel.rows[name][forecasts[name].rows] for name in self.names]
        has_rows = np.zeros(len(panel), bool)
        for rows in own_rows:
            has_rows[rows] = True
        self.rows: Ints = np.flatnonzero(has_rows)
        """Where its dates are among the panel's."""
        self.dates = panel.dates[self.rows]
        place_of_row = np.cumsum(has_rows, dtype=np.int32) - 1
        self.places = [place_of_row[rows] for rows in own_rows]
        """For each market, where its rows are among the `dates`."""
        self.shape = (len(self.rows), len(panel.names))
        ends = np.cumsum([len(rows) for rows in own_rows]).tolist()
        self.spans = list(map(slice, [0, *ends], ends))
        """For each market, where its rows are in an array by row."""

    def by_row(self, arrays: Iterable[NDArray[Any]], blank: float = 0.0) -> NDArray[Any]:
        """The array by row that holds these."""
        joined = list(arrays)
        return np.concatenate([*joined, np.full(1, blank, joined[0].dtype)])

    def zeros_by_row(self, kind: type = float) -> NDArray[Any]:
        """An array by row, to be filled."""
        return np.zeros(self.spans[-1].stop + 1, kind)

    @cached_property
    def own_row(self) -> Ints:
        """(dates, markets): where each market's row of that date is in an array by row, or -1 for none."""
        own_row = np.full(self.shape, -1, np.int32)
        for column, places, span in zip(self.columns, self.places, self.spans, strict=True):
            own_row[places, column] = np.arange(span.start, span.stop)
        return own_row

    @cached_property
    def latest_row(self) -> Ints:
        """The same for its latest row, however old."""
        return np.asarray(np.maximum.accumulate(self.own_row, axis=0))

    @cached_property
    def fresh_row(self) -> Ints:
        """The same, but -1 once the market is stale."""
        return np.where(self.are_fresh, self.latest_row, np.int32(-1))

    def while_fresh(self, arrays: Iterable[Floats]) -> Lookup:
        """(dates, markets): each one's last value; 0 before its first, where it is NaN, and once stale."""
        by_row = self.by_row(arrays)
        by_row[np.isnan(by_row)] = 0.0
        return Lookup(by_row, self.fresh_row)

    def own(self, arrays: Iterable[Floats | Flags], blank: float = 0.0) -> Floats:
        """`Panel.table`, on all the panel's dates."""
        return self.panel.table(self._for_every_market(arrays), blank)

    def latest(self, arrays: Iterable[Floats | Flags]) -> Floats:
        """`Panel.latest`, on all the panel's dates."""
        return self.panel.latest(self._for_every_market(arrays))

    def as_known(self, arrays: Iterable[Floats | Flags]) -> Floats:
        """`Panel.as_known`, on all the panel's dates."""
        return self.panel.as_known(self._for_every_market(arrays))

    def periods(self, rebalance: Rebalance | None) -> Ints:
        """For each of the panel's dates, the number of its week or month from 0, or else its own."""
        if rebalance is None:
            return np.arange(len(self.panel))
        days = naive_times(self.panel.dates).astype("M8[D]")
        # Day 0 is a Thursday, and some markets open their week on a Sunday.
        periods = (days.astype(int) + 4) // 7 if rebalance == "weekly" else days.astype("M8[M]").astype(int)
        return np.asarray(periods - periods[0])

    def split(self, table: Floats | Flags) -> Iterator[np.ndarray]:
        """From a table on all the panel's dates, each market's column on its own rows."""
        for column, places in zip(self.columns, self.places, strict=True):
            yield table[:, column].take(self.rows.take(places))

    def total(self, arrays: Iterable[Floats]) -> Floats:
        """The sum on each of the `dates`, of arrays on the markets' own rows."""
        total = np.zeros(len(self.dates))
        for places, values in zip(self.places, arrays, strict=True):
            total[places] += values
        return total

    def is_fresh(self, market: int) -> Flags:
        """On each of the `dates`, whether one of the `forecasts` has had a row, and has not gone stale."""
        return self.are_fresh[:, self.columns[market]]

    @cached_property
    def are_fresh(self) -> Flags:
        """(dates, markets): the same for all."""
        return np.asarray(self.panel.is_live[self.rows] & (self.latest_row >= 0))

    @cached_property
    def last_published(self) -> int:
        """The place of the last of the `dates` with a published row, or -1."""
        last = -1
        for forecast, places in zip(self.forecasts, self.places, strict=True):
            if forecast.published_rows:
                last = max(last, int(places[forecast.published_rows - 1]))
        return last

    @cached_property
    def is_one_contract(self) -> bool:
        """Whether the account holds one contract of one market, whatever its risk."""
        return not self.panel.is_portfolio and self.forecasts[0].trades_one_contract

    @cached_property
    def rules(self) -> Rules:
        """The settings that all markets share."""
        execution = self.execution
        compounds = execution.compounding != "none"
        return Rules(
            capital=float(execution.capital),
            keeps_gains=execution.compounding != "half",
            compounds=compounds,
            sizes_on_equity=compounds and not self.is_one_contract,
            fills_at_once=execution.fill == "same_close",
            whole_lots=True,
            long_only=execution.long_only,
            has_base=execution.base is not None,
            selects=execution.select is not None,
            holds_weights=execution.holds_weights,
            max_exposure=float(execution.max_exposure),
            **account_caps(execution, len(self.panel.names)),
            buffer=0.0 if execution.holds_weights else float(execution.buffer),
            drift=0.0 if execution.rebalance else float(execution.buffer),
            target_volatility=float(execution.target_volatility),
        )

    @cached_property
    def terms(self) -> Records:
        """(markets,) of `Terms`."""
        terms = blank(Terms, self.shape[1])
        for field in ("is_future", "is_contract", "in_points", "max_weight"):
            terms[field][self.columns] = [getattr(one.instrument, field) for one in self.forecasts]
        for column, forecast in zip(self.columns, self.forecasts, strict=True):
            for field, value in market_limits(forecast).items():
                terms[field][column] = value
            least = forecast.execution.min_commission or 0.0
            terms["min_commission"][column] = least / forecast.instrument.multiplier
        terms["is_late"] = self.panel.late
        return terms

    @cached_property
    def days(self) -> Records:
        """(dates,) of `Day`. Interest accrues at the rate that was known on the date before."""
        years = years_elapsed(self.dates)
        days = blank(Day, len(self.dates))
        days["interest"] = shift(cash_rates(self.execution, self.dates), 1, 0.0) * years
        days["loan_spread"] = (self.execution.loan_bps or 0.0) * BASIS_POINT * years
        days["period"] = self.rows // RENEW_EVERY
        return days

    @cached_property
    def table(self) -> RecordTable:
        """(dates, markets) of `Quote`."""
        figures = self._figures_by_row()
        has_bar, latest = self.own_row >= 0, self.latest_row
        is_live = self.by_row(self.split(self.panel.is_member)).take(self.fresh_row)
        is_stale = (latest >= 0) & ~self.are_fresh
        is_delisted = is_stale & self._has_long_halted()
        if "is_overdue" in figures:
            is_overdue = figures.pop("is_overdue").take(latest)
            is_live &= ~is_overdue
            is_stale |= is_overdue

        fields: dict[str, NDArray[Any] | Lookup] = {"has_bar": has_bar, "is_live": is_live}
        fields["is_stale"] = is_stale
        fill_prices = figures.pop("fill_price")
        fill_prices[-1] = np.nan
        fields["fill_price"] = Lookup(fill_prices, self.own_row)
        if "exposure" in figures and is_delisted.any():
            fields["exposure"] = Lookup(figures.pop("exposure"), np.where(is_delisted, -1, latest))
        return RecordTable(Quote, self.shape, fields | self._standing(figures))

    def _figures_by_row(self) -> dict[str, NDArray[Any]]:
        """The markets' own quotes, field by field. One that is always 0 is left out."""
        figures = {"fill_price": self.zeros_by_row()}
        for forecast, span in zip(self.forecasts, self.spans, strict=True):
            own = _own_quotes(forecast)
            if self.is_one_contract:
                own["exposure"] = np.array(float(self.execution.capital))
            for field, values in own.items():
                if field not in figures and values.any():
                    figures[field] = self.zeros_by_row(values.dtype.type)
                if field in figures:
                    figures[field][span] = values
        return figures

    def _standing(self, figures: Mapping[str, NDArray[Any]]) -> dict[str, Lookup]:
        """Figures by row, each standing until its market's next.

        One that never changes is kept once a market, and one that equals another is not kept twice.
        """
        first_rows = np.full(self.shape[1] + 1, -1)
        first_rows[self.columns] = [span.start for span in self.spans]
        own_column = np.where(self.latest_row >= 0, np.arange(self.shape[1], dtype=np.int16), np.int16(-1))
        tables: dict[str, Lookup] = {}
        for field, values in figures.items():
            if all((values[span] == values[span.start]).all() for span in self.spans):
                tables[field] = Lookup(values[first_rows], own_column)
                continue
            by_row = (one for one in tables.values() if one.places is self.latest_row)
            equals = (one for one in by_row if np.array_equal(one.values, values))
            tables[field] = next(equals, Lookup(values, self.latest_row))
        return tables

    def _has_long_halted(self) -> Flags:
        """(dates, markets): where over `LONGEST_HALT` has passed since a market's latest row."""
        times = naive_times(self.dates)
        first_recent = np.searchsorted(times, times - LONGEST_HALT)
        latest_place = self.by_row(self.places).take(self.latest_row)
        return np.asarray(latest_place < first_recent[:, None])

    @cached_property
    def factors(self) -> Factors:
        """The correlations by which risk is capped and contracts are chosen. One market needs none."""
        periods = len(self.panel) // RENEW_EVERY + 1
        estimates = []
        is_needed = self.terms["is_contract"].any() or self.execution.targets_volatility(self.shape[1])
        if self.panel.is_portfolio and is_needed:
            estimates = self.panel.risk.correlations
        most = max((len(estimate.variances) for estimate in estimates), default=0)
        factors = Factors(np.zeros((periods, self.shape[1], most)), np.zeros((periods, most)))
        for period, estimate in enumerate(estimates):
            count = len(estimate.variances)
            factors.axes[period, estimate.columns, :count] = estimate.axes
            factors.weights[period, :count] = (1 - RISK_SHRINKAGE) * (estimate.variances - estimate.rest)
        return factors

    def _for_every_market(self, arrays: Iterable[Floats | Flags]) -> Iterator[Floats | Flags]:
        given, is_given = iter(arrays), set(self.columns)
        for column in range(self.shape[1]):
            yield next(given) if column in is_given else np.zeros(0)


def _own_quotes(forecast: Forecast) -> dict[str, NDArray[Any]]:
    """On each of the market's rows: those fields of `Quote` that are its own, and if a roll `is_overdue`."""
    years = years_elapsed(forecast.dates)
    yearly_long, yearly_short = forecast.costs.yearly(with_real_rolls=False)
    fill_price = forecast.fill_price
    figures = {
        "close": forecast.close,
        "value_per_point": forecast.value_per_point,
        "exposure": forecast.unit_value,
        "face": forecast.face_value,
        "risk": forecast.unit_volatility,
        "most_lots_traded": most_lots_traded(forecast),
        "lot": forecast.lots,
        "fill_cost": forecast.trading_cost(fill_price),
        "close_cost": forecast.trading_cost(forecast.close),
        "long_cost": shift(yearly_long[forecast.rows]) * years * forecast.value_per_point,
        "short_cost": shift(yearly_short[forecast.rows]) * years * forecast.value_per_point,
    }
    if forecast.execution.min_commission:
        figures["fill_commission"] = forecast.commission(fill_price)
        figures["close_commission"] = forecast.commission(forecast.close)
    if forecast.execution.funding:
        funding = forecast.costs.funding()[forecast.rows] * forecast.value_per_point
        figures["long_cost"] += funding
        figures["short_cost"] -= funding
    quotes: dict[str, NDArray[Any]] = {field: blanks_as_zero(values) for field, values in figures.items()}
    quotes["fill_price"] = fill_price
    if rolls := forecast.rolls:
        gains = rolls.spread_gains(forecast.fills, cannot_trade(forecast.market))
        quotes["spread_gain"] = np.nan_to_num(gains[forecast.rows] * forecast.value_per_point)
        quotes["rolls"] = rolls.is_ordered[forecast.rows]
        quotes["is_overdue"] = rolls.is_overdue[forecast.rows]
    quotes["is_frozen"] = is_frozen(forecast.changes)[forecast.rows]
    return quotes
