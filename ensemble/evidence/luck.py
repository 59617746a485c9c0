"""Whether a study's timing beats random positions with its own exposure and holding times."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble.core.arrays import Floats
from ensemble.trading.book import Book
from ensemble.trading.fills import shift
from ensemble.trading.ledger import Ledger

SAMPLE = 1000
# Positions this stale, as a share of the record, no longer carry what edge they had.
STALE = 0.05


@dataclass(frozen=True, eq=False)
class Luck:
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

    A position moved back by up to `look_back` bars, the training window, would be paid the very returns
    it was learned from. Those shifts are left out, though never more than half of all.
    """
    ledgers = [ledger for ledger in book.ledgers.values() if ledger.position.to_numpy().any()]
    if not ledgers:
        return Luck(1.0, 0.0, np.zeros(0), 0, False)
    records = [_record(ledger) for ledger in ledgers]
    profits, spreads = _every_shift(records)
    costs = sum(ledger.legs.costs.sum() for ledger in ledgers)
    actual = _by_date(book, ledgers, [position * earned for position, earned in records])
    size = math.sqrt((actual**2).sum())
    profitable = bool(book.returns["net"].sum() > 0)
    if size == 0:
        return Luck(1.0, 0.0, np.zeros(0), 0, profitable)

    # Each shift is measured in its own volatility, so that holding less in wild times is no skill.
    annual = math.sqrt(book.bars_per_year / len(actual)) / size
    sharpe = float(actual.sum() - costs) * annual
    kept = _fair_shifts(len(profits), look_back)
    null = annual * profits[kept] / np.sqrt(np.maximum(spreads[kept] / spreads[0], 1e-12))
    by_rank = (1 + np.count_nonzero(null >= sharpe - 1e-9)) / (1 + len(null))

    # Slow positions on a short record have few truly different shifts, and often beat them all by chance.
    timing = _by_date(book, ledgers, [_tilts(position) * earned for position, earned in records])
    noise = math.sqrt((timing**2).sum())
    by_size = NormalDist().cdf((costs - timing.sum()) / noise) if noise > 1e-9 * size else 1.0

    p_value = float(max(by_rank, by_size, 0.0 if profitable else 0.5))
    return Luck(p_value, sharpe, null[:: math.ceil(len(null) / SAMPLE) or 1], len(null), profitable)


def detrended_returns(book: Book) -> pd.Series:
    """Net returns less what the same positions would have made from each market's average drift."""
    ledgers = list(book.ledgers.values())
    drift = _by_date(book, ledgers, [_exposed(ledger) * _drift(ledger) for ledger in ledgers])
    return (book.returns["net"] - drift).rename("detrended")


def _exposed(ledger: Ledger) -> Floats:
    """The holding that each bar's move is paid to: the one it began with, unless the fill is at its open."""
    calls, held = ledger.calls, ledger.legs.held
    at_open = ~np.isnan(calls.market.opens_for(calls.execution.fill)[calls.rows])
    return np.where(at_open, held, shift(held, 1, 0.0))


def _drift(ledger: Ledger) -> float:
    return float(ledger.earned.mean()) if ledger.earned.count() else 0.0


def _record(ledger: Ledger) -> tuple[Floats, Floats]:
    """Positions, and the detrended return that each went on to earn: 0 where that is not known."""
    return ledger.position.to_numpy(), np.nan_to_num(ledger.earned.to_numpy() - _drift(ledger))


def _tilts(position: Floats) -> Floats:
    """The positions less their usual level, so that they sum to zero, yet each is known when it is taken.

    Taking away the whole record's mean would flatter whoever buys dips: the mean is low when prices rose.
    """
    counts = np.arange(1, len(position) + 1)
    unusual = position - np.cumsum(position) / counts
    return unusual - np.cumsum(unusual / counts[::-1])


def _by_date(book: Book, ledgers: list[Ledger], values: list[Floats]) -> Floats:
    total = np.zeros(len(book.returns))
    for ledger, value in zip(ledgers, values, strict=True):
        total[book.returns.index.searchsorted(ledger.position.index)] += value
    return total


def _every_shift(records: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The sum of profits, and of their squares, with positions moved back by 0, 1, 2... bars.

    All markets move by the same share of their records, which keeps their positions in step.
    """
    longest = max(len(position) for position, _ in records)
    profits, squares = np.zeros(longest), np.zeros(longest)
    for position, earned in records:
        shifts = np.arange(longest) * len(position) // longest
        profits += _circular_products(position, earned)[shifts]
        squares += _circular_products(position**2, earned**2)[shifts]
    return profits, squares


def _circular_products(moved: Floats, fixed: Floats) -> Floats:
    """For each k, the sum over t of moved[t + k] * fixed[t]."""
    # Padding to a power of two is quick at any length; the two halves then fold into the circle.
    bars = len(moved)
    padded = 1 << (2 * bars - 1).bit_length()
    products = np.fft.irfft(np.fft.rfft(moved, padded) * np.fft.rfft(fixed, padded).conj(), padded)
    return products[:bars] + products[-bars:]


def _fair_shifts(bars: int, look_back: int) -> slice:
    return slice(min(look_back, bars // 2) + 1, bars - min(look_back, int(STALE * bars)))
