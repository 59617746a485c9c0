from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trading.made_up import forecast_of, keep_book, ledger_of, listed, walk, wandering

from ensemble import EnsembleError
from ensemble.report.remarks import account_remarks
from ensemble.trading.execution import Execution

NEW_YORK = "America/New_York"


def half_hours(first, last, stamped, days=("2023-10-30", "2023-11-17"), **settings):
    """The ledger of bars that open from `first` to `last` in New York, and each bar's opening time there."""
    opens = pd.date_range(*days, freq="30min", tz=NEW_YORK)
    opens = opens[opens.indexer_between_time(first, last)]
    opens = opens[(opens.day_of_week < 5) & ~((opens.strftime("%m-%d") == "11-24") & (opens.hour >= 13))]
    dates = (opens + pd.Timedelta(minutes=30 * (stamped == "close"))).tz_convert("UTC")
    forecast = forecast_of(walk(0, len(dates), dates=dates), wandering(0, len(dates) - 30))
    listing = listed(timezone=NEW_YORK, stamped=stamped, calendar=settings.pop("calendar", None))
    execution = Execution(cost_bps=0, buffer=0, **settings).for_market(listing)
    return keep_book({"it": replace(forecast, execution=execution)}).ledgers["it"], opens[30:].strftime(
        "%H:%M"
    )


@pytest.mark.parametrize("fill", ["next_open", "next_close", "same_close"])
@pytest.mark.parametrize("stamped", ["open", "close", None])
@pytest.mark.parametrize("hours", [("00:00", "23:30"), ("09:30", "15:30")])
def test_a_flat_session_holds_nothing_outside_its_hours(hours, stamped, fill):
    session = {"start": "09:30", "end": "16:00", "flat": True}
    ledger, opens = half_hours(*hours, stamped, session=session, fill=fill)
    is_held_at_close = ledger.profit.held != 0
    assert is_held_at_close[opens == "12:00"].all()
    assert not is_held_at_close[(opens >= "15:30") | (opens < "09:00")].any()


def test_otherwise_positions_wait_for_the_next_session():
    ledger, opens = half_hours("00:00", "23:30", "open", session="22:00-03:00")
    fills = set(opens[ledger.profit.traded > 0])
    assert fills == {f"{hour:02}:{minute}" for hour in (22, 23, 0, 1, 2) for minute in ("00", "30")} - {
        "02:30"
    }
    assert (ledger.profit.held[48:] != 0).all()


def test_a_calendar_ends_a_short_day_flat():
    session, days = {"start": "09:30", "end": "16:00", "flat": True}, ("2023-11-13", "2023-11-30")
    for calendar, is_held in ((None, True), ("XNYS", False)):
        ledger, _ = half_hours("09:30", "15:30", "open", days, session=session, calendar=calendar)
        held = pd.Series(ledger.profit.held, ledger.holding.index)
        assert (held[pd.Timestamp("2023-11-24 12:30", tz=NEW_YORK)] != 0) == is_held
        remarks = account_remarks(keep_book({"it": ledger.forecast}))
        assert any("1 trade outlasted the session" in remark for remark in remarks) == is_held


def test_a_session_needs_intraday_bars():
    with pytest.raises(EnsembleError, match="needs intraday bars"):
        ledger_of(walk(0), np.ones(100), session="09:30-16:00")


@pytest.mark.parametrize(("rebalance", "period"), [("weekly", "W"), ("monthly", "M")])
def test_orders_wait_for_the_first_bar_of_a_period(rebalance, period):
    holding = ledger_of(walk(0), wandering(0, 500), rebalance=rebalance, buffer=0, cost_bps=0).holding
    is_first = ~holding.index.to_period(period).duplicated()
    has_order = np.diff(holding, prepend=0) != 0
    assert not has_order[~is_first].any()
    assert has_order[is_first].mean() > 0.9


def test_a_rebalancing_waits_for_the_session():
    ledger, opens = half_hours("00:00", "23:30", "open", session="09:30-16:00", rebalance="weekly")
    assert opens[ledger.profit.traded > 0].tolist()[1:] == ["09:30", "09:30"]
