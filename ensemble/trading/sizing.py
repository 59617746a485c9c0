"""What the scores ask the account to hold: a target for each market and date.

    score -> conviction (stop, session) -> target (risk, base allocation) and pace
    score -> rank, with `select`

Targets are shares of equity, or contracts for the study's capital, so none depends on how the account has
fared. `step` takes them through the band, the caps and whole lots. Tables are on all the panel's dates.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Flags, Floats, Ints, forward_fill
from ensemble.core.risk import memory
from ensemble.trading.band import PACES, best_paces
from ensemble.trading.execution import Rebalance, Select
from ensemble.trading.forecast import Forecast
from ensemble.trading.layouts import Target
from ensemble.trading.quotes import RISK_SHRINKAGE, Quotes
from ensemble.trading.ranking import rankings
from ensemble.trading.record_table import Lookup, RecordTable
from ensemble.trading.target_side import FLAT, TargetSide, Trail, stop_distances, target_side

WEIGHTING_SHRINKAGE = 0.3
"""Correlations that choose weights are shrunk far toward none, since inverting them magnifies errors."""
RISK_SPAN = 500
"""The usual strength of the forecasts is measured over about two years of daily bars."""
PEAK_RISK = 2.0
"""Strong forecasts may run this multiple of the target volatility."""
FAINT = 0.1
"""Forecasts fainter than this are not made up for."""


class Outlook(NamedTuple):
    """Tables of what is known of each market. `risk` and `exposure` are those of a position of 1."""

    conviction: Floats
    risk: Floats
    exposure: Floats
    is_live: Flags


class Sizes(NamedTuple):
    """Tables of positions, as `Target` describes them."""

    neutral: Floats
    full: Floats
    tilt: Floats


class Targets:
    """Every market's target on each of the account's dates. Lists are in the order of `quotes.forecasts`.

    `trails` has each market's stop as it stood after its published rows, where that was saved. Without
    scores, the targets are the base allocation.
    """

    def __init__(self, quotes: Quotes, trails: Mapping[str, Trail], with_scores: bool = True) -> None:
        forecasts = quotes.forecasts
        select = quotes.execution.select
        self.sides: list[TargetSide] = []
        """What each market's scores and stop ask for."""
        self.may_trade: list[Flags] = []
        """False while a market waits for the session or for the next rebalancing."""
        self.paces: list[Ints] = []
        """Which of the `PACES` it follows on each row."""
        for name, forecast, is_due in zip(quotes.names, forecasts, _due_rows(quotes), strict=True):
            if with_scores and not select:
                side = _side(forecast, is_due, trails.get(name))
            else:
                side = _no_side(len(is_due))
            may_trade = (is_due | side.stopped) & forecast.in_session
            if quotes.execution.ends_flat:
                may_trade |= ~forecast.in_session
            self.sides.append(side)
            self.may_trade.append(may_trade)
            self.paces.append(best_paces(forecast, side.conviction, may_trade))

        self.days = quotes.days.copy()
        """(dates,) of `Day`, with any selection's places."""
        has_row = quotes.own_row >= 0
        in_session = quotes.by_row(one.in_session for one in forecasts).take(quotes.own_row)
        fields: dict[str, NDArray[Any] | Lookup] = {}
        is_open = has_row
        if any(forecast.rolls for forecast in forecasts):
            is_open = has_row & ~quotes.table["is_stale"]  # Its roll is overdue, so it must stay flat.
        fields["may_trade"] = is_open & quotes.by_row(self.may_trade).take(quotes.own_row)
        fields["may_swap"] = is_open & (in_session | quotes.execution.ends_flat)
        if select:
            fields |= self._ranks(quotes, select, is_shut=has_row & ~in_session)
        else:
            fields |= self._positions(quotes)
        self.table = RecordTable(Target, quotes.shape, fields)
        """(dates, markets) of `Target`."""
        self.today = self.table.on(-1)
        """(markets,): those of the last date."""

    def _ranks(self, quotes: Quotes, select: Select, is_shut: Flags) -> dict[str, NDArray[Any] | Lookup]:
        """A selection's fields of `Target`. Its places go into the `days`."""
        fields: dict[str, NDArray[Any] | Lookup] = {}
        for side, ranking in zip(("long", "short"), rankings(quotes, select), strict=True):
            if quotes.execution.ends_flat:
                ranking.ranks[is_shut] = 0
            fields[f"{side}_rank"] = ranking.ranks
            self.days[f"{side}_places"] = ranking.places
            self.days[f"{side}_keep"] = ranking.keep
        fields["is_member"] = quotes.panel.is_member[quotes.rows]
        fields["full"] = quotes.while_fresh(_divided(1.0, own) for own in _exposures(quotes))
        fields["rate"] = np.broadcast_to(1.0, quotes.shape)
        return fields

    def _positions(self, quotes: Quotes) -> dict[str, NDArray[Any] | Lookup]:
        """The fields of `Target` where convictions are sized."""
        outlook = _outlook(quotes, self.sides)
        fields: dict[str, NDArray[Any] | Lookup] = {}
        for field, table in _sizes_in_turn(quotes, outlook)._asdict().items():
            if table.any():
                fields[field] = table[quotes.rows]
        fields["side"] = np.sign(outlook.conviction).astype(np.int8)[quotes.rows]
        paces = np.where(quotes.own_row >= 0, quotes.by_row(self.paces).take(quotes.own_row), np.int8(-1))
        fields["band"] = Lookup(np.append(PACES[:, 0], 0.0), paces)
        fields["rate"] = Lookup(np.append(PACES[:, 1], 0.0), paces)
        return fields


def _is_live(quotes: Quotes) -> Flags:
    """Where a market's latest row is a member's, and is not stale."""
    return quotes.latest(quotes.split(quotes.panel.is_member)) > 0


def _due_rows(quotes: Quotes) -> list[Flags]:
    """For each market, the rows on which it may follow its score. A rebalancing waits out a halt."""
    if quotes.execution.rebalance is None:
        return [np.ones(len(forecast.score), bool) for forecast in quotes.forecasts]
    is_open = quotes.own(one.in_session & ~np.isnan(one.fill_price) for one in quotes.forecasts) > 0
    return list(quotes.split(_rebalancings(quotes, quotes.execution.rebalance, is_open, _is_live(quotes))))


def _rebalancings(quotes: Quotes, rebalance: Rebalance, among: Flags, is_live: Flags) -> Flags:
    """Each market's first row `among` these in a week or month.

    Where markets share out the account, a new period also begins when one of them joins or leaves.
    """
    begins = np.diff(quotes.periods(rebalance), prepend=0) != 0
    if not quotes.execution.holds_weights:
        begins |= np.diff(is_live.sum(axis=1), prepend=0) != 0
    last_served = np.maximum.accumulate(np.where(among, np.cumsum(begins)[:, None], -1))
    return np.asarray(np.diff(last_served, axis=0, prepend=-1) > 0)


def _side(forecast: Forecast, is_due: Flags, saved: Trail | None) -> TargetSide:
    """Published rows are scanned only for the pace and the charts. New rows go on from the `saved` stop."""
    execution = forecast.execution
    score, signal = _acted_on(forecast, is_due)
    distances = stop_distances(forecast.market, execution.stop)[forecast.rows] if execution.stop else None

    def scan(rows: slice, start: Trail) -> TargetSide:
        side = target_side(
            score[rows],
            signal[rows],
            unit=execution.sizing == "unit",
            long_only=execution.long_only and execution.base is None,
            trailing=None if distances is None else (forecast.close[rows].copy(), distances[rows]),
            start=start,
        )
        if execution.sizing == "weights":  # A weight may pass 1.
            return side._replace(conviction=np.where(side.conviction != 0, score[rows], 0.0))
        return side

    has_no_memory = distances is None and execution.sizing != "unit"
    if has_no_memory or not forecast.published_rows:
        return scan(slice(None), FLAT)
    old = scan(slice(forecast.published_rows), FLAT)
    new = scan(slice(forecast.published_rows, None), saved or _published_trail(forecast, old.last))
    return TargetSide(
        conviction=np.append(old.conviction, new.conviction),
        stop=np.append(old.stop, new.stop),
        stopped=np.append(old.stopped, new.stopped),
        last=new.last,
    )


def _no_side(rows: int) -> TargetSide:
    conviction, stop = np.broadcast_to(0.0, rows), np.broadcast_to(np.nan, rows)
    return TargetSide(conviction, stop, np.zeros(rows, bool), FLAT)


def _acted_on(forecast: Forecast, is_due: Flags) -> tuple[Floats, np.ndarray]:
    """The score that was last acted on, which is what a stop guards, and the signals that may be."""
    execution, in_points = forecast.execution, forecast.instrument.in_points
    score = np.nan_to_num(forecast.score.to_numpy(np.float64))
    if execution.sizing == "volatility" or (in_points and execution.sizing != "unit"):
        score = np.where(np.isnan(forecast.unit_volatility), 0.0, score)
    if execution.base is not None and not execution.tilt_size:
        score = np.zeros(len(score))  # Or a stop on nothing would rebalance the plain allocation.
    is_acted_on = is_due if execution.ends_flat else is_due & forecast.in_session
    score = forward_fill(np.where(is_acted_on, score, np.nan))
    if execution.ends_flat:
        score = np.where(forecast.in_session, score, 0.0)
    return score, np.where(is_acted_on, forecast.signal, 0)


def _published_trail(forecast: Forecast, scanned: Trail) -> Trail:
    """Where no stop was saved. Revised prices may put a scan on another side than the account is on."""
    assert forecast.published is not None
    side = float(np.sign(forecast.published["position"].iloc[-1]))
    if forecast.execution.base is None and side and side != scanned.side:
        return Trail(side)
    return scanned


def _outlook(quotes: Quotes, sides: list[TargetSide]) -> Outlook:
    forecasts = quotes.forecasts
    is_live = _is_live(quotes)
    conviction = quotes.latest(side.conviction for side in sides)
    conviction *= is_live
    return Outlook(
        conviction=conviction,
        risk=quotes.latest(one.unit_volatility / one.equity_per_unit for one in forecasts),
        exposure=quotes.latest(_exposures(quotes)),
        is_live=is_live,
    )


def _exposures(quotes: Quotes) -> Iterator[Floats]:
    """For each market, that of a position of 1 on its own rows."""
    for forecast in quotes.forecasts:
        if quotes.is_one_contract:  # One contract is what was asked for, whatever its risk.
            yield np.ones(len(forecast.score))
        else:
            yield forecast.unit_value / forecast.equity_per_unit


def _sizes_in_turn(quotes: Quotes, outlook: Outlook) -> Sizes:
    """The other markets order before the late ones close, and so know those as on the date before."""
    late = quotes.panel.late
    sizes = _sizes(quotes, outlook)
    if not late.any():
        return sizes
    earlier = Outlook(*(np.where(late, np.pad(table, ((1, 0), (0, 0)))[:-1], table) for table in outlook))
    for table, early in zip(sizes, _sizes(quotes, earlier), strict=True):
        table[:, ~late] = early[:, ~late]
    return sizes


def _sizes(quotes: Quotes, outlook: Outlook) -> Sizes:
    """The one place where convictions become positions: a branch for each way of sizing."""
    execution = quotes.execution
    neutral: Floats = np.zeros(outlook.conviction.shape)
    shares = outlook.conviction
    if execution.base is not None:
        neutral = _divided(_base_weights(quotes, outlook), outlook.exposure)
        full = _divided(execution.tilt_size, outlook.exposure)
    elif execution.targets_volatility(len(quotes.panel.names)):
        shares = _decorrelated(quotes, outlook.conviction)
        risk_per_share = execution.target_volatility / _usual_volatility(quotes, shares)
        full = _divided(risk_per_share[:, None], outlook.risk)
    else:
        full = _divided(1.0, outlook.exposure)
    return Sizes(neutral, full, shares * full)


def _decorrelated(quotes: Quotes, conviction: Floats) -> Floats:
    """Convictions times the inverse square root of the correlations, so that five bonds are not five bets.

    A weight that comes out against its own market's conviction is 0.
    """
    if not quotes.panel.is_portfolio:
        return conviction
    weights = quotes.panel.risk.times(conviction, power=-0.5, shrinkage=WEIGHTING_SHRINKAGE)
    weights[~(weights * conviction > 0)] = 0.0
    return weights


def _usual_volatility(quotes: Quotes, risk_shares: Floats) -> Floats:
    """On each date, the volatility that such shares have lately run, where each market's own is 1."""
    panel = quotes.panel
    pulls = panel.risk.times(risk_shares, shrinkage=RISK_SHRINKAGE) if panel.is_portfolio else risk_shares
    today = _sum_of_markets(pulls * risk_shares)
    while_invested = pd.Series(np.where(today > 0, today, np.nan))
    usual = while_invested.ewm(span=memory(RISK_SPAN, panel.bars_per_year), ignore_na=True).mean()
    variance = np.fmax(usual.to_numpy(), today / PEAK_RISK**2)
    return np.asarray(np.fmax(np.sqrt(variance), FAINT))


def _base_weights(quotes: Quotes, outlook: Outlook) -> Floats:
    execution, is_live = quotes.execution, outlook.is_live
    if isinstance(execution.base, dict):
        return np.asarray(is_live * np.array([execution.base.get(name, 0.0) for name in quotes.panel.names]))
    if execution.base == "equal":
        return _divided(is_live * 1.0, is_live.sum(axis=1, keepdims=True))

    calmness = is_live * _divided(outlook.exposure, outlook.risk)
    weights = _divided(calmness, _sum_of_markets(calmness)[:, None])
    # Volatilities move every day, and an allocation should not.
    is_due = _rebalancings(quotes, execution.rebalance or "monthly", quotes.panel.has_bar, is_live)
    return quotes.latest(map(forward_fill, quotes.split(np.where(is_due, weights, np.nan))))


def _sum_of_markets(table: Floats) -> Floats:
    """Added one by one, so that a market which joins later changes no earlier sum, even in its last bit."""
    total = np.zeros(len(table))
    for column in table.T:
        total += column
    return total


def _divided(above: Floats | float, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    quotient = np.zeros(np.broadcast_shapes(np.shape(above), below.shape))
    return np.asarray(np.divide(above, below, out=quotient, where=below > 0))
