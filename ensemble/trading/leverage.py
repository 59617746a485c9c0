"""What the holdings come to in face value and in margin, and how often the limits bound them."""

import math
from typing import Any

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.trading.account import Book
from ensemble.trading.forecast import Forecast
from ensemble.trading.limits import NAMES


def leverage_figures(book: Book) -> dict[str, Any]:
    """Longs plus shorts, as ordered at the last close and at their peak.

    `face_value` and `margin` are in money, and the other figures are multiples of equity. Those of margin are
    None unless it is stated, for every future. A back-adjusted close is the real price only since the last
    roll. So where one stands in for it, the figures are an `estimate`, and the peak is that of the last year.
    The peak of margin always is, since today's margin says little of older ones.
    """
    forecasts = book.quotes.forecasts
    is_estimate = any(np.isnan(one.face_value[-1]) for one in forecasts)
    face = _total(book, [_face_value(one) for one in forecasts])
    leverage = face / book.marks.equity
    last_year = slice(-math.ceil(book.bars_per_year), None)
    known = leverage[last_year] if is_estimate else leverage
    figures = {
        "face_value": float(face[-1]),
        "leverage": float(leverage[-1]),
        "peak_leverage": float(known.max()),
        "estimate": is_estimate,
    }

    unstated = [one for one in forecasts if one.execution.terms.margin is None]
    if len(unstated) == len(forecasts) or any(one.instrument.is_future for one in unstated):
        return figures | dict.fromkeys(("margin", "margin_share", "peak_margin_share"))
    in_points = book.quotes.terms["margin"][book.quotes.columns]
    margin = _total(book, [own * one.value_per_point for own, one in zip(in_points, forecasts, strict=True)])
    shares = margin / book.marks.equity
    return figures | {
        "margin": float(margin[-1]),
        "margin_share": float(shares[-1]),
        "peak_margin_share": float(shares[last_year].max()),
    }


def time_at_limits(book: Book) -> dict[str, float]:
    """For each limit that ever bound a market, the share of dates on which it did, the commonest first.

    It is measured on the ideal account, so that the mere rounding of a lot does not count.
    """
    is_bound = np.zeros((len(NAMES), len(book.dates)), bool)
    for places, limits in zip(book.quotes.places, book.ideal.limits, strict=True):
        is_bound[limits, places] = True
    shares = {name: float(dates.mean()) for name, dates in zip(NAMES, is_bound, strict=True) if name}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name]) if shares[name]}


def _face_value(forecast: Forecast) -> Floats:
    face = forecast.face_value
    return np.where(np.isnan(face), np.abs(forecast.close) * forecast.value_per_point, face)


def _total(book: Book, per_unit: list[Floats]) -> Floats:
    """On each date, the sum of the units held, long or short, times such an amount for each."""
    amounts = (np.abs(held) * own for held, own in zip(book.marks.holdings, per_unit, strict=True))
    return np.asarray(book.latest(amounts).sum(axis=1) * book.is_solvent)
