"""The account's limits, from their settings to the figures that `step` obeys, and back to words."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, forward_fill
from ensemble.core.errors import EnsembleError
from ensemble.core.text import listed
from ensemble.trading.execution import Execution
from ensemble.trading.forecast import Forecast
from ensemble.trading.moves import column
from ensemble.trading.step import SLACK, UNLIMITED

NAMES = (
    None,
    "max_exposure",
    "max_leverage",
    "max_margin",
    "max_correlated_risk",
    "max_risk",
    "max_weight",
    "max_holding",
    "reduce_only",
    "closed",
    "max_order",
    "max_volume",
)
"""What an order calls each limit, by its number in `step`."""
USUAL_RISK_CAPS = {"max_risk": 2.0, "max_correlated_risk": 10.0}
"""As multiples of the target volatility. They are set to act only in a shock."""
VOLUME_BARS = 20


def account_caps(execution: Execution, markets: int) -> dict[str, float]:
    """The fields of `Rules` that cap the whole account, apart from `max_exposure`."""
    caps = {
        "max_leverage": execution.max_leverage or UNLIMITED,
        "max_margin": execution.max_margin or UNLIMITED,
    }
    for name in USUAL_RISK_CAPS:
        volatility = _risk_multiple(execution, name) * execution.target_volatility
        caps[name] = volatility if execution.targets_volatility(markets) else UNLIMITED
    return {name: float(cap) for name, cap in caps.items()}


def market_limits(forecast: Forecast) -> dict[str, float]:
    """The fields of `Terms` that limit one market."""
    terms = forecast.execution.terms
    return {
        "most_lots_held": _whole_lots(terms.max_holding, forecast.lot),
        "most_lots_ordered": _whole_lots(terms.max_order, forecast.lot),
        "reduces_only": terms.trading in ("reduce_only", "closed"),
        "is_closed": terms.trading == "closed",
        "margin": (terms.margin or 0.0) / forecast.instrument.multiplier,
    }


def has_market_limits(forecasts: Iterable[Forecast]) -> bool:
    """Whether any market has a limit on its holding or its orders."""
    for forecast in forecasts:
        terms = forecast.execution.terms
        if terms.max_holding is not None or terms.max_order or terms.trading or forecast.execution.max_volume:
            return True
    return False


def most_lots_traded(forecast: Forecast) -> Floats:
    """On each row, `max_volume` of the median of the last bars that had volume. Before any had, it is 0."""
    share = forecast.execution.max_volume
    if share is None:
        return np.broadcast_to(UNLIMITED, len(forecast.score))
    volume = column(forecast.market, "volume")
    has_traded = volume > 0
    usual = np.full(len(volume), np.nan)
    usual[has_traded] = pd.Series(volume[has_traded]).rolling(VOLUME_BARS, min_periods=1).median()
    lots = share * forward_fill(usual)[forecast.rows] / forecast.lot
    return np.nan_to_num(np.floor(lots + SLACK))


def refuse_unknowable(forecasts: Mapping[str, Forecast]) -> None:
    """A limit that could not be measured would seem to protect the account, and would not."""
    execution = next(iter(forecasts.values())).execution

    def refuse(is_at_fault: Callable[[Forecast], Any], message: str) -> None:
        if names := [name for name, forecast in forecasts.items() if is_at_fault(forecast)]:
            raise EnsembleError(message.format(listed(names)))

    if execution.max_leverage:
        refuse(
            lambda one: np.isnan(one.face_value).any(),
            "max_leverage needs face values, and the back-adjusted prices of {} give none. Use `contracts`, "
            "or add each bar's real price as the column `unadjusted_close`. max_margin needs neither.",
        )
    if execution.max_margin:
        has_none = all(one.execution.terms.margin is None for one in forecasts.values())
        refuse(
            lambda one: has_none or (one.instrument.is_future and one.execution.terms.margin is None),
            "max_margin needs the `margin` of {}. Add it to each entry.",
        )
    if execution.max_volume:
        refuse(
            lambda one: not (column(one.market, "volume") > 0).any(),
            "max_volume needs a column of volumes, and there is none for {}. Add it, or use max_order.",
        )
    refuse(
        lambda one: (one.execution.terms.max_order or one.lot) < one.lot,
        "max_order is less than one lot for {}, so no order could be given. Raise it, or lower `lot`.",
    )


def limit_in_words(limit: str, forecast: Forecast, count: float) -> str:
    """Why a holding is not what the score asks for. `count` is the real units that the position comes to."""
    execution, terms = forecast.execution, forecast.execution.terms
    most = math.inf if terms.max_holding is None else terms.max_holding
    ideal = _stance(count)
    goal = _stance(0.0 if terms.trading == "closed" else min(max(count, -most), most))
    match limit:
        case "closed" | "reduce_only":
            return f"It is bound by `trading: {limit}`; the ideal is {ideal}."
        case "max_holding":
            return f"It is bound by max_holding of {terms.max_holding:,.12g}; the ideal is {ideal}."
        case "max_order":
            return f"It is bound by max_order of {terms.max_order:,.12g}, on the way to {goal}."
        case "max_volume":
            return f"It is bound by max_volume of {execution.max_volume:g}, on the way to {goal}."
        case "max_weight":
            return f"It is bound by max_weight of {forecast.instrument.max_weight:g}."
        case "max_risk" | "max_correlated_risk":
            return (
                f"It is bound by {limit} of {_risk_multiple(execution, limit):g} times the target volatility."
            )
    return f"It is bound by {limit} of {getattr(execution, limit):g}."


def _stance(units: float) -> str:
    if not units:
        return "flat"
    size = f"{abs(units):,.0f}" if abs(units) >= 100 else f"{abs(units):.3g}"
    return f"{'long' if units > 0 else 'short'} {size}"


def _risk_multiple(execution: Execution, name: str) -> float:
    return float(getattr(execution, name) or USUAL_RISK_CAPS[name])


def _whole_lots(units: float | None, lot: float) -> float:
    return UNLIMITED if units is None else float(math.floor(units / lot + SLACK))
