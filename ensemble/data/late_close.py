"""The leak that cutting the data cannot show: a related market that closes after the traded one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats, Times
from ensemble.core.errors import LookAheadError
from ensemble.core.markets import Markets
from ensemble.data.bar_size import is_intraday
from ensemble.data.readers import Reading
from ensemble.data.timing import Schedule

IMPLAUSIBLE = 0.18
"""No honest one-bar lead between liquid markets correlates this well. Daily, it is a Sharpe ratio near 3."""
IMPLAUSIBLE_AT_OPEN = 0.2
"""The same after a real open, which in a thin market lags: junk bonds followed stocks at 0.17 in 2007-11."""
IMPLAUSIBLE_INTRADAY, INTRADAY_PAIRS = 0.07, 20_000
"""The same for intraday files that may stamp opposite ends of a bar, and the pairs it takes to see it."""
BEYOND_CHANCE = 4.0
"""Standard errors by which a correlation must stand clear of zero."""
SAME_PRICE = 1e-6
STATE_STAMPS = "Set stamped: open or stamped: close for both, by the end of a bar that each file's times mark"


def refuse_late_close(markets: Markets, readings: Mapping[str, Reading], fill: str, train: int) -> None:
    """Stop if a related market's same-bar move foretells the move that follows the fill.

    Each market is judged on its first `train` moves, and again on the first that meet a repeated open.
    """
    if fill == "next_close" or (fill == "next_open" and "open" not in markets.traded):
        return
    close = markets.traded.close.to_numpy()[1:]
    entry = close[:-1] if fill == "same_close" else markets.traded.open.to_numpy()[2:]
    earned, repeats = close[1:] - entry, np.abs(entry - close[:-1]) <= SAME_PRICE * np.abs(entry)
    for name in readings:
        market = markets[name]
        if name == markets.trade or readings[name].source.delay is not None:
            continue
        move = np.diff(market.close.to_numpy())[:-1]
        in_doubt = _stamps_in_doubt(readings[name], readings[markets.trade])
        paired = (np.abs(move) > 0) & np.isfinite(earned)
        trials = [(paired, train, IMPLAUSIBLE_AT_OPEN), (paired & repeats, train, IMPLAUSIBLE)]
        if in_doubt:
            trials.append((paired, INTRADAY_PAIRS, IMPLAUSIBLE_INTRADAY))
        for bars, most, limit in trials:
            rows = np.flatnonzero(bars)[:most]
            correlation = _rank_correlation(move[rows], earned[rows])
            if abs(correlation) >= limit and abs(correlation) * np.sqrt(len(rows)) >= BEYOND_CHANCE:
                stamps = f"{STATE_STAMPS}. If they mark the same, set" if in_doubt else "Set"
                raise LookAheadError(
                    f"'{name}' seems to close after '{markets.trade}': its move on the same bar foretells "
                    f"the move of '{markets.trade}' that follows the fill (correlation {correlation:+.2f} "
                    f"over {len(rows)} bars). {stamps} delay: 1 for '{name}', or delay: 0 if its bar really "
                    "is known by then."
                )


def refuse_opposite_stamps(name: str, related: Schedule, traded: Schedule) -> None:
    """Stop if two files' sessions only match with the related bars' opens and the traded bars' closes."""
    if related.stamped or traded.stamped or related.source.delay is not None:
        return
    if related.size.seconds >= traded.size.seconds > 0 and related.source.timezone == traded.source.timezone:
        (opens, last_opens), (first_closes, closes) = _session_ends(related), _session_ends(traded)
        starts = np.isin(first_closes - traded.size.span, opens)
        ends = np.isin(closes, last_opens + related.size.span)
        if min(starts.sum(), ends.sum()) > max(2, len(closes) / 2):
            raise LookAheadError(
                f"'{name}' seems to stamp the start of each bar and the traded market its end, so its bars "
                f"would be seen before they close. {STATE_STAMPS}, or set delay: 1 for '{name}'."
            )


def _session_ends(schedule: Schedule) -> tuple[Times, Times]:
    """The stamps just after and just before each break in trading."""
    breaks = np.flatnonzero(np.diff(schedule.times) > schedule.size.span)
    return schedule.times[breaks + 1], schedule.times[breaks]


def _stamps_in_doubt(*readings: Reading) -> bool:
    firsts = (pd.DatetimeIndex(one.bars.index[:1000]).tz_localize(None).to_numpy() for one in readings)
    return not any(one.source.stamped for one in readings) and all(map(is_intraday, firsts))


def _rank_correlation(x: Floats, y: Floats) -> float:
    """By rank, so that neither one crash nor a change of price level decides it."""
    if len(x) < BEYOND_CHANCE**2 or not np.ptp(x) or not np.ptp(y):
        return 0.0
    return float(np.corrcoef(pd.Series(x).rank(), pd.Series(y).rank())[0, 1])
