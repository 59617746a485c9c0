"""Whether a study's timing beats random positions with its own exposure and holding times."""

import datetime as dt
import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, shift
from ensemble.trading.account import Book
from ensemble.trading.ledger import Ledger

SAMPLE = 1000
"""How many of the shifts are kept, for a histogram."""
STALE = 0.05
"""Positions this stale, as a share of the record, no longer carry what edge they had."""
ODD_SHARES = 0.15
"""Whole shares this near their position are taken to follow it."""


@dataclass(frozen=True, eq=False)
class Luck:
    """A study beside its own positions, moved to other dates, or markets, so that they keep no skill."""

    p_value: float
    """The chance that positions with no skill would have done as well."""
    sharpe: float
    """The study's annual Sharpe ratio on detrended returns, after costs."""
    null: Floats
    """The same for an even sample of the shifted positions, before costs."""
    shifts: int
    """How many shifts it was compared with."""
    profitable: bool
    """Whether it made money after costs. If not, `p_value` is at least one half."""


def against_random_positions(book: Book, look_back: int = 1000) -> Luck:
    """Compare the study with circular shifts of its own positions, on detrended returns.

    The p-value is the most cautious of three: the study's rank among the shifts, which pay no costs; the
    normal tail of its timing's profit; and one half, if it lost money.

    A position moved back by up to `look_back` bars, the training window, would be paid the very returns
    it was learned from. Those shifts are left out, though never more than half of all. With a base
    allocation, only the tilts away from it are judged.
    """
    records = list(_bets_and_returns(book))
    traded = [record for record in records if record[0].any()]
    if not traded:
        return Luck(1.0, 0.0, np.zeros(0), 0, False)
    actual = book.total([bets * earned for bets, earned in records])
    size, costs = math.sqrt((actual**2).sum()), costs_of_timing(book)
    profitable = bool((book.net - book.base.net if book.base else book.excess).sum() > 0)
    if size == 0:
        return Luck(1.0, 0.0, np.zeros(0), 0, profitable)

    # Each shift is measured in its own volatility, so that holding less in wild times is no skill.
    annual = math.sqrt(book.bars_per_year / len(actual)) / size
    sharpe = float(actual.sum() - costs) * annual
    profits, spreads = _every_shift(traded)
    kept = kept_shifts(len(profits), look_back)
    null = annual * profits[kept] / np.sqrt(np.maximum(spreads[kept] / spreads[0], 1e-12))
    by_rank = (1 + np.count_nonzero(null >= sharpe - 1e-9)) / (1 + len(null))

    # Slow positions on a short record have few truly different shifts, and often beat them all by chance.
    timing = book.total([tilts(bets) * earned for bets, earned in records])
    noise = math.sqrt((timing**2).sum())
    by_size = NormalDist().cdf((costs - timing.sum()) / noise) if noise > 1e-9 * size else 1.0

    p_value = float(max(by_rank, by_size, 0.0 if profitable else 0.5))
    return Luck(p_value, sharpe, null[:: math.ceil(len(null) / SAMPLE) or 1], len(null), profitable)


def kept_shifts(bars: int, look_back: int) -> slice:
    """Those that neither pay a position the returns that it was learned from, nor leave it nearly fresh."""
    return slice(min(look_back, bars // 2) + 1, bars - min(look_back, int(STALE * bars)))


def detrended_returns(book: Book, split: dt.date | None = None) -> pd.Series:
    """Trading profits less what the same holdings would have made from each market's average drift.

    Interest is left out, and so is a base allocation's part. The bars before `split` and those from it
    on each have their own drift, so that neither period's figures depend on the other's prices.
    """
    detrended = book.total([_detrended_profit(book, ledger, split) for ledger in book.ordered])
    own = pd.Series(detrended, book.dates, name="detrended")
    return own - detrended_returns(book.base, split) if book.base else own


def costs_of_timing(book: Book) -> float:
    """All that the book paid to trade, less what its base allocation would have, in returns."""
    paid = float(book.costs.sum())
    return paid - costs_of_timing(book.base) if book.base else paid


def is_sealed(dates: pd.Index, holdout: dt.date | None) -> Flags:
    """Which of these dates belong to the holdout."""
    if holdout is None:
        return np.zeros(len(dates), bool)
    return np.asarray(pd.DatetimeIndex(dates).tz_localize(None) >= pd.Timestamp(holdout))


def _detrended_profit(book: Book, ledger: Ledger, split: dt.date | None) -> Floats:
    forecast, profit, stake = ledger.forecast, ledger.profit, _stake(book, ledger)
    is_later = is_sealed(forecast.dates, split)
    earned, drift = ledger.earned.to_numpy() / stake, np.zeros(len(stake))
    for period in (~is_later, is_later):
        if len(known := earned[period & ~np.isnan(earned)]):
            drift[period] = known.mean()
    # Each bar's move is paid to the holding that it began with, unless the fill is at its open.
    exposed = np.where(forecast.fills.at_open[forecast.rows], profit.held, profit.old)
    from_drift = np.nan_to_num(exposed * shift(stake / ledger.units_per_position) * drift)
    return np.asarray(profit.gross - profit.costs - from_drift)


def _stake(book: Book, ledger: Ledger) -> Floats:
    """How many equal bets a position of 1 is on each row, so that decades can be averaged and swapped.

    A share of equity is always the same bet. A contract is not: an index moves 25 times as many points
    as it did 40 years ago. So it counts by its risk, unless the study trades one contract regardless.
    """
    forecast = ledger.forecast
    if not forecast.in_points or book.quotes.is_one_contract:
        return np.ones(len(forecast.dates))
    exposure = ledger.unit_exposure
    return np.where(exposure > 0, exposure, np.nan)


def _timed_bets(book: Book) -> list[Floats]:
    """The positions in equal bets, as far as whole lots followed them, less the base allocation's.

    A weight's drift between orders and the odd share are left out, as they are nobody's timing.
    """
    positions: list[Floats] = []
    for ledger in book.ordered:
        fraction = ledger.fraction
        followed = ledger.holding.to_numpy() / np.where(fraction != 0, fraction, np.inf)
        if not ledger.forecast.instrument.is_contract:
            followed = np.where(np.abs(followed - 1) < ODD_SHARES, 1.0, followed)
        positions.append(ledger.position.to_numpy() * followed * _stake(book, ledger))
    if book.base is None:
        return positions
    return [own - base for own, base in zip(positions, _timed_bets(book.base), strict=True)]


def _bets_and_returns(book: Book) -> Iterator[tuple[Floats, Floats]]:
    """Each market's bets, and the detrended return that each went on to earn: 0 where that is not known."""
    for ledger, bets in zip(book.ordered, _timed_bets(book), strict=True):
        earned = ledger.earned.to_numpy() / _stake(book, ledger)
        is_known = ~np.isnan(earned)
        drift = earned.sum(where=is_known) / max(is_known.sum(), 1)
        yield np.nan_to_num(bets), np.where(is_known, earned - drift, 0.0)


def tilts(position: Floats) -> Floats:
    """The positions less their usual level, so that they sum to zero, yet each is known when it is taken.

    Taking away the whole record's mean would flatter whoever buys dips: the mean is low when prices rose.
    """
    counts = np.arange(1, len(position) + 1)
    unusual = position - np.cumsum(position) / counts
    return unusual - np.cumsum(unusual / counts[::-1])


def _every_shift(records: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The sum of profits, and of their squares, with positions moved back by 0, 1, 2... bars.

    All markets move by the same share of their records, which keeps their positions in step.
    """
    longest = max(len(position) for position, _ in records)
    profits, squares = np.zeros(longest), np.zeros(longest)
    for position, earned in records:
        shifts = np.arange(longest) * len(position) // longest
        products = _circular_products(np.array([position, position**2]), np.array([earned, earned**2]))
        profits += products[0][shifts]
        squares += products[1][shifts]
    return profits, squares


def _circular_products(moved: Floats, fixed: Floats) -> Floats:
    """For each row and each k, the sum over t of moved[t + k] * fixed[t]."""
    # Padding to a length with small factors is quick; the two halves then fold into the circle.
    bars = moved.shape[1]
    padded = min(odd << (2 * bars // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    products = np.fft.irfft(np.fft.rfft(moved, padded) * np.fft.rfft(fixed, padded).conj(), padded)
    return products[:, :bars] + products[:, -bars:]
