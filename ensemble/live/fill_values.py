"""Real fills at today's prices: the study's own price for each, and what it has made since.

    profit = quantity x (its bar's close - its price) x value per point + what it has made since that close
             - commission

So the account's profit is the sum over its fills. Arrays have a value for each fill.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Ints, forward_fill
from ensemble.data.bar_size import naive_times
from ensemble.live.corporate_actions import quoted_closes
from ensemble.trading.account import Book
from ensemble.trading.costs import BASIS_POINT
from ensemble.trading.forecast import Forecast

PINNED = ("study_price", "assumed_cost", "close", "value_per_point")
"""They stand once they are known, since dividends and rolls move the prices that they came from."""
VALUED = (*PINNED, "mark", "since_close", "profit", "slippage_bps")
"""`close` is that of the fill's own bar, and `mark` the last one, both as quoted."""
Columns = dict[str, np.ndarray]


class Series(NamedTuple):
    """One share's or one month's prices on its market's rows."""

    fill_price: Floats
    quoted: Floats
    """The close that was really paid."""
    adjusted: Floats
    """The close whose changes a holding earns."""


def valued(table: pd.DataFrame, book: Book, orders: pd.DataFrame) -> pd.DataFrame:
    """The fills, which are in order of date, with their `VALUED` columns as far as the bars have come."""
    columns: Columns = {str(name): column.to_numpy(copy=True) for name, column in table.items()}
    ordered_at = orders.set_index("id")["reference_price"]
    for market, places in table.groupby("market").indices.items():
        fills = {name: values[places] for name, values in columns.items()}
        if market in book.ledgers:
            _value(fills, book.ledgers[str(market)].forecast)
        else:
            _value_after_its_exit(fills, ordered_at)
        for name in VALUED:
            columns[name][places] = fills[name]

    quantity, study_price = columns["quantity"], columns["study_price"]
    close = np.where(np.isnan(columns["close"]), columns["mark"], columns["close"])
    to_its_close = np.where(columns["is_opening"], 0.0, quantity * (close - columns["price"]))
    gross = to_its_close * columns["value_per_point"] + columns["since_close"]
    columns["profit"] = gross - np.nan_to_num(columns["commission"])
    worse_by = np.sign(quantity) * (columns["price"] - study_price)
    columns["slippage_bps"] = worse_by / np.where(study_price, np.abs(study_price), np.nan) / BASIS_POINT
    return table.assign(**{name: columns[name] for name in VALUED})


def bars_of(times: np.ndarray, dates: pd.DatetimeIndex) -> Ints:
    """The bar of each time: that of its day, or else the next. It is past the last while that is to come."""
    stamps = pd.DatetimeIndex(times)
    return np.asarray(dates.searchsorted(stamps.normalize() if dates.is_normalized else stamps))


def _value(fills: Columns, forecast: Forecast) -> None:
    """Fill in one market's columns."""
    dates = pd.DatetimeIndex(naive_times(forecast.dates))
    point = np.asarray(forecast.value_per_point)
    rows = bars_of(fills["date"], dates)
    is_opening = fills["is_opening"]
    rows[is_opening] = np.maximum(dates.searchsorted(fills["date"][is_opening], "right") - 1, 0)
    is_ordered = ~np.isnat(fills["decided"])
    study_rows = np.where(is_ordered, dates.searchsorted(fills["decided"]) + forecast.fills.wait, rows)
    _pin(fills["value_per_point"], _at(point, rows))
    _pin(fills["assumed_cost"], _assumed_costs(np.abs(fills["quantity"]), forecast, study_rows))

    months = np.full(len(rows), "", object)
    if forecast.rolls:
        held_before = forecast.rolls.contracts[np.minimum(rows, len(dates)) + forecast.rows.start - 1]
        months = np.where(fills["contract"] == "", held_before, fills["contract"])
    for month in set(months):
        own = np.flatnonzero(months == month)
        series = _month(forecast, month, fills["price"][own[-1]]) if month else _only_series(forecast)
        study_price, close = fills["study_price"][own], fills["close"][own]
        _pin(study_price, _at(series.fill_price, study_rows[own]))
        _pin(close, _at(series.quoted, rows[own]))
        if month:  # Real prices never move, but they may not have been known.
            close = _at(series.quoted, rows[own])

        units = fills["quantity"][own]
        unit_value = series.adjusted * point
        if forecast.instrument.is_future:
            unit_value = np.cumsum(np.diff(series.adjusted, prepend=series.adjusted[0]) * point)
        if not forecast.instrument.is_contract:  # In adjusted shares, which take in splits and dividends.
            units = units * close / _at(series.adjusted, rows[own])
        fills["since_close"][own] = units * (unit_value[-1] - _at(unit_value, rows[own]))
        fills["study_price"][own] = study_price
        fills["close"][own] = close
        fills["mark"][own] = series.quoted[-1]


def _only_series(forecast: Forecast) -> Series:
    close, fill_price = forecast.close, forecast.fills.price[forecast.rows]
    quoted = forward_fill(quoted_closes(forecast.market.bars))[forecast.rows]
    quoted_fill = fill_price + (quoted - close) if forecast.in_points else fill_price * (quoted / close)
    return Series(quoted_fill, quoted, close)


def _month(forecast: Forecast, month: str, last_fill: float) -> Series:
    """Its prices are known while the study holds it, and for a few bars after. The nearest serves beyond."""
    assert forecast.rolls
    opens, closes = (prices[forecast.rows] for prices in forecast.rolls.prices(month))
    fill_price = np.where(forecast.fills.at_open[forecast.rows], opens, closes)
    known = closes[~np.isnan(closes)]
    closes = np.nan_to_num(forward_fill(closes), nan=known[0] if len(known) else last_fill)
    return Series(fill_price, closes, closes)


def _assumed_costs(units: Floats, forecast: Forecast, rows: Ints) -> Floats:
    """What the study charges for trading so many real units on these rows."""
    price = forecast.fills.price[forecast.rows]
    if not forecast.instrument.is_contract:
        units = units / _at(forecast.costs.real_shares[forecast.rows], rows)
    cost = units * _at(forecast.trading_cost(price), rows)
    if least := forecast.execution.min_commission:
        least_in_money = least / forecast.instrument.multiplier * _at(forecast.value_per_point, rows)
        cost += np.maximum(least_in_money - units * _at(forecast.commission(price), rows), 0.0)
    return cost


def _value_after_its_exit(fills: Columns, ordered_at: pd.Series) -> None:
    """A dropped market has no more bars. Its new fills are set against the last close that it had."""
    is_new = np.isnan(fills["since_close"])
    known = np.flatnonzero(~is_new)
    for place in np.flatnonzero(is_new) if len(known) else ():
        alike = known[fills["contract"][known] == fills["contract"][place]]
        last = alike[-1] if len(alike) else known[-1]
        fills["mark"][place] = fills["mark"][last]
        fills["value_per_point"][place] = fills["value_per_point"][last]
        fills["study_price"][place] = ordered_at.get(fills["order"][place], np.nan)
        fills["since_close"][place] = 0.0


def _pin(saved: Floats, today: Floats) -> None:
    np.copyto(saved, today, where=np.isnan(saved))


def _at(values: Floats, rows: Ints) -> Floats:
    """NaN for a row that is still to come."""
    return np.append(values, np.nan)[np.minimum(rows, len(values))]
