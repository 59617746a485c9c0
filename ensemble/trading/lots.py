"""Whole lots as people see them. `step` chooses the lots."""

import math

from ensemble.trading.forecast import Forecast

LOT_DECIMALS = 9
"""Holdings are shown to this many decimals, which hides what multiplying by a fractional lot leaves over."""


def in_real_lots(units: float, forecast: Forecast) -> float:
    """A holding that is counted at adjusted prices, as whole lots of what is really traded today."""
    multiple, lot = forecast.real_units, forecast.instrument.lot
    if multiple == 1:
        return round(units, LOT_DECIMALS)
    lots = units * multiple / lot
    # Where an adjusted share is many real ones, the account has held real lots all along.
    return round(lot * (round(lots) if multiple > 1 else math.trunc(lots)), LOT_DECIMALS)
