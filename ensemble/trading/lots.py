"""Whole lots as people see them. `step` chooses the lots."""

import math

from ensemble.core.markets import Market
from ensemble.trading.forecast import ADJUSTED, Forecast
from ensemble.trading.moves import real_shares

LOT_DECIMALS = 9
"""Holdings are shown to this many decimals, which hides what multiplying by a fractional lot leaves over."""


def real_units(market: Market) -> float:
    """How many real shares one adjusted share is, on the last bar. Most files' adjustment ends at 1."""
    multiple = float(real_shares(market)[-1])
    return multiple if abs(multiple - 1) > ADJUSTED else 1.0


def in_real_lots(units: float, forecast: Forecast) -> float:
    """A holding that is counted at adjusted prices, as whole lots of what is really traded today."""
    multiple, lot = real_units(forecast.market), forecast.instrument.lot
    if multiple == 1:
        return round(units, LOT_DECIMALS)
    lots = units * multiple / lot
    # Where an adjusted share is many real ones, the account has held real lots all along.
    return round(lot * (round(lots) if multiple > 1 else math.trunc(lots)), LOT_DECIMALS)
