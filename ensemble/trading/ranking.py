"""What a selection is made from: each date's ranks, its number of places, and how long a holding is kept.

None of it depends on the account. `step` fills the places, since it knows what is held and what is halted.
Tables have the account's dates, and a column for each of the panel's markets.
"""

from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemble.core.arrays import Floats, Ints, shift, stretches
from ensemble.trading.execution import Select
from ensemble.trading.forecast import Forecast
from ensemble.trading.quotes import Quotes

Ranks = NDArray[np.int16]

ASSUMED_SKILL = 0.05
"""The correlation of a good score with the next return. A weaker score would pay to be traded less still."""
RANKINGS_A_YEAR = {"weekly": 52, "monthly": 12}
RANKINGS_REMEMBERED = 250


class SideRanks(NamedTuple):
    """One side's ranks and places. The long side counts from the best score, and the short from the worst."""

    ranks: Ranks
    """A table: 1 more than the number of markets that are nearer this end, or 0 where it may not be held."""
    places: Ints
    """How many markets to hold on each date."""
    keep: Ints
    """The last rank at which a holding stays."""


def rankings(quotes: Quotes, select: Select) -> tuple[SideRanks, SideRanks]:
    """The long side's and the short side's.

    With `rebalance`, the scores and the places of a period's first date stand until the next. So a place that
    falls free between them goes to the next in that same order.
    """
    panel = quotes.panel
    is_member = (panel.is_member & (panel.known >= 0))[quotes.rows]
    is_first = np.diff(quotes.periods(quotes.execution.rebalance)[quotes.rows], prepend=-1) != 0
    first_dates = np.flatnonzero(is_first)
    rebalance_of_date = np.cumsum(is_first) - 1

    scores = _as_known(quotes, (one.score.to_numpy(float) for one in quotes.forecasts))
    scores[~is_member] = np.nan
    if quotes.execution.rebalance:
        scores = scores[first_dates[rebalance_of_date]]
        scores[~is_member] = np.nan
    from_top = _ranks(scores, best_first=True)
    from_bottom = _ranks(scores, best_first=False) if select.bottom else np.zeros_like(from_top)
    ranked = np.count_nonzero(from_top, axis=1)
    del scores

    members = is_member.sum(axis=1)[first_dates]
    top = _count(select.top, members)
    bottom = _count(select.bottom, members)
    if select.keep is None:
        leeway = _leeway(quotes, from_top[first_dates], first_dates)
        keeps = [_widened(places, ranked[first_dates], leeway) for places in (top, bottom)]
    else:
        keeps = [np.maximum(_count(select.keep, members), places) for places in (top, bottom)]
    long = SideRanks(from_top, top[rebalance_of_date], keeps[0][rebalance_of_date])
    short = SideRanks(from_bottom, bottom[rebalance_of_date], keeps[1][rebalance_of_date])

    # Neither side reaches into the other's places. Where there are too few for both, they share.
    long_share = np.ceil(ranked * long.places / np.maximum(long.places + short.places, 1))
    from_top[from_top > np.maximum(ranked - short.places, long_share)[:, None]] = 0
    from_bottom[from_bottom > np.maximum(ranked - long.places, ranked - long_share)[:, None]] = 0
    return long, short


def _as_known(quotes: Quotes, arrays: Iterable[Floats]) -> Floats:
    """A table of what every market may know. One that closes late counts as on the date before."""
    table = quotes.as_known(arrays)
    for column in np.flatnonzero(quotes.panel.late):
        table[:, column] = shift(table[:, column])
    return np.asarray(table[quotes.rows])


def _ranks(scores: Floats, best_first: bool) -> Ranks:
    ranks = pd.DataFrame(scores, copy=False).rank(axis=1, method="min", ascending=not best_first)
    return ranks.fillna(0).to_numpy(np.int16, copy=True)


def _count(size: float, members: Ints) -> Ints:
    """A count as it is, and a share of the members to the nearest whole one, but at least one."""
    if 0 < size < 1:
        return np.maximum(np.floor(size * members + 0.5), 1).astype(np.int64)
    return np.full(len(members), int(size))


def _leeway(quotes: Quotes, ranks: Ranks, dates: Ints) -> Floats:
    """At each ranking, how far a holding may fall below the last place, in standard deviations of score.

    Let `c` be the cost of a trade over what one deviation earns until the next ranking, and `v` the variance
    of a score's change between rankings. The threshold that pays best is `c` for a score that is new each
    time, and `(1.5 c v) ** (1/3)` for one that drifts (de Lataillade and others, "Optimal trading with linear
    costs", 2012). The lesser is taken. `c` is the median market's, and `v` is that of the rankings so far.
    """
    execution = quotes.execution
    if not execution.cost_band:
        return np.zeros(len(dates))
    costs = _as_known(quotes, map(_cost_in_usual_moves, quotes.forecasts))[dates]
    costs[ranks == 0] = np.nan
    bars = 1.0
    if execution.rebalance:
        bars = max(quotes.panel.bars_per_year / RANKINGS_A_YEAR[execution.rebalance], 1.0)
    cost = _medians(costs) / (ASSUMED_SKILL * np.sqrt(bars))
    return np.asarray(np.fmin(cost, np.cbrt(1.5 * cost * _variance_of_change(ranks))))


def _cost_in_usual_moves(forecast: Forecast) -> Floats:
    costs = forecast.costs
    return np.asarray(costs.trading(costs.close) / (costs.volatility * costs.to_price))[forecast.rows]


def _medians(table: Floats) -> Floats:
    """Of each date's values that are known, or 0. It sorts the table."""
    is_known = np.isfinite(table)
    table[~is_known] = np.nan
    table.sort(axis=1)
    dates, counts = np.arange(len(table)), is_known.sum(axis=1)
    return np.where(counts > 0, (table[dates, (counts - 1) // 2] + table[dates, counts // 2]) / 2, 0.0)


def _variance_of_change(ranks: Ranks) -> Floats:
    """The recent mean square of a rank's change, over the variance of ranks. NaN until there is one."""
    squares = np.full(len(ranks), np.nan)
    for dates in stretches(len(ranks) - 1, 100):
        before, after = ranks[:-1][dates], ranks[1:][dates]
        in_both = (before > 0) & (after > 0)
        changes = (after - before) * in_both
        counts = np.count_nonzero(in_both, axis=1).astype(float)
        counts[counts == 0] = np.nan
        squares[1:][dates] = np.square(changes, dtype=np.int64).sum(axis=1) / counts / (counts**2 / 12)
    return pd.Series(squares).ewm(span=RANKINGS_REMEMBERED, ignore_na=True).mean().to_numpy()


def _widened(places: Ints, ranked: Ints, leeway: Floats) -> Ints:
    """The last rank that is within `leeway` of the last place, if scores are spread as a bell curve."""
    keep = places.copy()
    bell = NormalDist()
    for row in np.flatnonzero((places > 0) & (places < ranked) & (leeway > 0)):
        share = bell.cdf(bell.inv_cdf(places[row] / ranked[row]) + leeway[row])
        keep[row] = max(int(share * ranked[row]), places[row])
    return keep
