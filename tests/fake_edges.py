"""Markets with no tradable edge, in which a backtest would find one."""

import numpy as np
import pandas as pd

DAYS = pd.bdate_range("2005-01-03", periods=3000)


def future_with_carry(seed, every=5, gaps="interpolate", wander=0.3):
    """Carry from a far month that trades one day in `every`, at random if that is negative."""
    random = np.random.default_rng(seed)
    close = pd.Series(1000 + random.normal(size=len(DAYS)).cumsum(), DAYS)
    spread = pd.Series(random.normal(size=len(DAYS)), DAYS).ewm(alpha=0.01, adjust=False).mean()
    trades = np.arange(len(DAYS)) % every == 0 if every > 0 else random.random(len(DAYS)) < -1 / every
    far = (close - 100 * wander * spread).where(trades)
    far = getattr(far, gaps)() if gaps else far
    return pd.DataFrame({"close": close, "carry": 4 * (close - far)}).round(4)


def bouncing(seed, bounce=0.3, night=0.5, bars=3000):
    """Each close is at the bid or the ask, and the next open is on the same side."""
    random = np.random.default_rng(seed)
    nights = night * random.normal(size=bars)
    sessions = np.sqrt(1 - night**2) * random.normal(size=bars)
    middle = np.cumsum(nights + sessions)
    side = bounce * random.choice([-1, 1], bars)
    moves = {"open": middle - sessions + np.roll(side, 1), "close": middle + side}
    return 100 * np.exp(0.01 * pd.DataFrame(moves, pd.bdate_range(DAYS[0], periods=bars)))


def smoothed_in_part(seed, bars=250, over=5):
    random = np.random.default_rng(seed)
    close = pd.Series(100 * np.exp(0.01 * random.standard_t(5, len(DAYS)).cumsum()), DAYS)
    first = random.integers(10, len(DAYS) - bars)
    close.iloc[first : first + bars] = close.rolling(over).mean().iloc[first : first + bars]
    return close


def east_and_west(seed, east=3, west=3, shared=0.7, east_opens=12, sign=1):
    """Markets that share a factor, hour by hour. The east closes at 7 and the west, open from 14, at 21.

    The east's next session opens at `east_opens`, which is before the west's close unless it is 21 or more.
    """
    random = np.random.default_rng(seed)
    hours = 24 * (len(DAYS) + 1)
    factor = random.normal(size=hours)
    markets = {}
    for number in range(east + west):
        is_east = number < east
        loading = shared * (1 if is_east else sign**number)
        moves = loading * factor + np.sqrt(1 - shared**2) * random.normal(size=hours)
        path = 100 * np.exp(0.002 * moves.cumsum())
        opens, closes = (east_opens, 24 + 7) if is_east else (24 + 14, 24 + 21)
        bars = {"open": path[opens::24][: len(DAYS)], "close": path[closes::24][: len(DAYS)]}
        markets[f"{'east' if is_east else 'west'}{number}"] = pd.DataFrame(bars, DAYS)
    return markets


def month_end_carry(seed):
    """A carry that rises with the price, whose figure for each month's end is filled over that month."""
    random = np.random.default_rng(seed)
    moves = pd.Series(random.normal(size=len(DAYS)), DAYS)
    carry = 150 * (moves + random.normal(size=len(DAYS))).ewm(span=40).mean()
    at_month_end = carry.groupby(DAYS.to_period("M")).transform("last")
    return pd.DataFrame({"close": 1000 + moves.cumsum(), "carry": at_month_end})


def settled_early(seed):
    """A future that settles at 17:30 in Frankfurt, and a share that closes at 22:00 there."""
    random = np.random.default_rng(seed)
    factor = random.normal(size=48 * len(DAYS))
    closes = []
    for half_hour in (35, 44):
        moves = factor + 0.5 * random.normal(size=len(factor))
        closes.append(pd.Series(100 * np.exp(0.0015 * moves.cumsum()[half_hour::48]), DAYS))
    return closes
