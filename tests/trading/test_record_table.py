"""The account's tables are kept in part and laid out in stretches, and no figure may show it."""

import numpy as np
import pandas as pd
import pytest
from trading.made_up import forecast_of, keep_book, positions_of, walk, wandering

from ensemble.trading import record_table
from ensemble.trading.order_table import order_table

DATES = pd.bdate_range("2001-01-01", periods=700, name="date")
CALENDARS = {
    "whole": DATES,
    "late": DATES[250:],
    "ended": DATES[:300],
    "holidays": DATES[np.arange(700) % 9 > 0],
    "halted": DATES[:100].append(DATES[450:]),
}
SETTINGS = [{"cost_bps": 5, "compounding": "half"}, {"cost_bps": 5, "select": {"top": 2}}]


def ragged_book(settings):
    forecasts = {}
    for seed, (name, dates) in enumerate(CALENDARS.items()):
        market = walk(seed, len(dates), dates=dates)
        forecasts[name] = forecast_of(market, wandering(seed, len(dates) - 20), name, **settings)
    return keep_book(forecasts)


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_length_of_a_stretch_changes_nothing(settings, monkeypatch):
    def tables():
        book = ragged_book(settings)
        return positions_of(book), book.returns, book.ideal.returns, book.trades, order_table(book)

    all_at_once = tables()
    monkeypatch.setattr(record_table, "RECORDS_AT_ONCE", 1)
    for short, long in zip(tables(), all_at_once, strict=True):
        pd.testing.assert_frame_equal(short, long, check_exact=True)


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_entries_add_up_to_the_totals(settings):
    book = ragged_book(settings)
    entries, totals = book.marks.entries, book.marks.totals
    np.testing.assert_allclose(entries["gross"].sum(axis=1), totals["gross"], atol=1e-8)
    costs = entries["trading_cost"] + entries["holding_cost"]
    np.testing.assert_allclose(costs.sum(axis=1), totals["costs"], atol=1e-8)
    for ledger in book.ordered:
        np.testing.assert_array_equal(ledger.money.gross, entries["gross"][ledger.places, ledger.market])


def test_a_quote_is_blank_before_the_first_row_and_stands_over_a_holiday():
    quotes = ragged_book({}).quotes
    for name, forecast in zip(quotes.names, quotes.forecasts, strict=True):
        own = quotes.table.on(slice(None))[:, quotes.panel.columns[name]]
        close = forecast.market.close[forecast.dates].reindex(quotes.dates)
        np.testing.assert_array_equal(own["close"], close.ffill().fillna(0))
        np.testing.assert_array_equal(own["lot"], close.ffill().notna())
        np.testing.assert_array_equal(own["has_bar"], close.notna())
        np.testing.assert_array_equal(np.isnan(own["fill_price"]), close.isna())
