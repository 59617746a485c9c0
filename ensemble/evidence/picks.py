"""Whether the markets that a study picked beat random picks, and equal weights in all the members."""

import datetime as dt
import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from ensemble.core.arrays import Flags, Floats, shift
from ensemble.core.risk import memory, trailing_volatility
from ensemble.evidence.decay import variance_ratio
from ensemble.evidence.luck import SAMPLE, Luck, is_sealed, kept_shifts, tilts
from ensemble.trading.account import Book
from ensemble.trading.benchmark import mean_of_members, member_returns
from ensemble.trading.metrics import Figures, sharpe_ratio

VOLATILITY_SPAN = 60
"""In daily bars."""
FEW_MARKETS = 20
"""Among fewer, a lasting pick is one of so few that it cannot be told from luck or hindsight."""


@dataclass(frozen=True, eq=False)
class Picks:
    """What a book held among the members, beside equal weights in them all. Arrays are by its dates."""

    book: Book

    @cached_property
    def market(self) -> Floats:
        """The return of equal weights in the members, over cash."""
        return mean_of_members(member_returns(self.book.quotes))

    @cached_property
    def weights(self) -> Floats:
        """(dates, markets): the share of equity that each really held going into each date."""
        marks, columns = self.book.marks, self.book.quotes.columns
        values = np.asarray(marks.entries["held"] * self.book.quotes.table["exposure"])[:, columns]
        weights = np.zeros(values.shape, np.float32)
        weights[1:] = values[:-1] / marks.equity[:-1, None]
        weights[~self.book.is_solvent] = 0.0
        return weights

    @cached_property
    def net_exposure(self) -> Floats:
        """Longs less shorts."""
        return np.asarray(self.weights.sum(axis=1, dtype=float))

    @cached_property
    def excess(self) -> pd.Series:
        """The net returns, less those of as much money in equal weights. So idle cash earns none."""
        return self.book.excess - self.net_exposure * self.market

    def detrended(self, split: dt.date | None = None) -> pd.Series:
        """The net returns, less what the book's usual exposure to the whole market made.

        That is `excess return - (usual net exposure + beta * gross exposure) * market`, where `beta` is that
        of the picks beyond equal weights. What is left is selection and timing, and a lasting tilt to high
        beta earns nothing from a rising market. The bars before `split` and those from it on are kept apart.
        """
        is_later = is_sealed(self.book.dates, split)
        exposure = np.zeros(len(is_later))
        has_begun = np.maximum.accumulate(self.weights.any(axis=1))
        for rows in (has_begun & ~is_later, has_begun & is_later):
            exposure[rows] = self._usual_exposure(rows)
        return (self.book.excess - exposure * self.market).rename("detrended")

    def figures(self) -> Figures:
        """The mean `excess` a year, also before costs, its `information_ratio`, and the account's `beta`."""
        book, year = self.book, self.book.bars_per_year
        excess = self.excess.to_numpy()[book.is_solvent]
        market = self.market - self.market.mean()
        return {
            "excess": float(excess.mean() * year),
            "gross_excess": float((excess + book.costs[book.is_solvent]).mean() * year),
            "tracking_error": float(excess.std() * math.sqrt(year)),
            "information_ratio": sharpe_ratio(excess, year),
            "beta": float(book.excess.to_numpy() @ market / (market @ market)) if market.any() else None,
            "net_exposure": float(self.net_exposure.mean()),
            "markets_held": float(np.count_nonzero(self.weights) / len(self.weights)),
        }

    def against_random_picks(self, look_back: int = 1000) -> Luck:
        """Compare the study with its own positions, given to other markets on other dates.

        The p-value is the most cautious of three: the study's rank among those, which pay no costs; the
        normal tail of its `detrended` returns; and one half, if it neither made money nor beat equal weights.
        The second is of one series by date, so hundreds of picks that move together count as the one bet
        that they are.
        """
        book = self.book
        detrended = self.detrended().to_numpy()
        profitable = bool(book.excess.sum() > 0 or self.excess.sum() > 0)
        if not self.weights.any() or not detrended.std():
            return Luck(1.0, 0.0, np.zeros(0), 0, profitable)

        noise = math.sqrt((detrended**2).sum() * variance_ratio(detrended))
        by_size = NormalDist().cdf(-detrended.sum() / noise)
        sharpe = sharpe_ratio(detrended, book.bars_per_year)
        null = self._shifted(look_back) * math.sqrt(book.bars_per_year / len(detrended))
        by_rank = (1 + np.count_nonzero(null >= sharpe - 1e-9)) / (1 + len(null))

        p_value = float(max(by_rank, by_size, 0.0 if profitable else 0.5))
        sample = np.random.default_rng(0).choice(null, min(len(null), SAMPLE), replace=False)
        return Luck(p_value, sharpe, sample.astype(float), len(null), profitable)

    def _usual_exposure(self, rows: Flags) -> Floats:
        """Each date counts equally toward the beta, or holding less in wild times would pass for skill."""
        net = self.net_exposure[rows]
        gross = np.abs(self.weights[rows]).sum(axis=1, dtype=float)
        volatility = shift(trailing_volatility(self.market, memory(VOLATILITY_SPAN, self.book.bars_per_year)))
        scale = np.where(volatility > 0, volatility, np.inf)[rows]
        market = gross * self.market[rows] / scale
        picked = self.excess.to_numpy()[rows] / scale
        beta = picked @ market / (market @ market) if market.any() else 0.0
        return np.asarray(net - tilts(net) + beta * gross)

    def _shifted(self, look_back: int) -> Floats:
        """The t statistic of the profit, with positions moved round by each number of dates and of markets.

        A position that lands on a market while that is no member earns nothing, and adds no risk. Markets are
        taken in a random order, since neighbouring tickers are often alike.
        """
        returns = member_returns(self.book.quotes)
        is_member = ~np.isnan(returns)
        members = np.maximum(is_member.sum(axis=1), 1)
        order = np.random.default_rng(0).permutation(returns.shape[1])
        relative = np.where(is_member, returns - self.market[:, None], 0.0).astype(np.float32)[:, order]
        active = self.weights - is_member * (self.net_exposure / members).astype(np.float32)[:, None]
        profits, squares = _every_shift(active[:, order], relative)

        timing = tilts(self.net_exposure)[:, None], (self.market - self.market.mean())[:, None]
        timing_profits, timing_squares = _every_shift(*timing)
        profits += timing_profits
        squares += timing_squares

        kept = kept_shifts(len(profits), look_back), slice(int(len(order) >= FEW_MARKETS), None)
        # A shift that meets hardly any member's return has only rounding errors to compare.
        is_met = squares[kept] > 1e-4 * squares.max()
        return np.asarray(profits[kept][is_met] / np.sqrt(squares[kept][is_met]))


def _every_shift(positions: Floats, returns: Floats) -> tuple[Floats, Floats]:
    """For each j and k, the sum of `positions[t + j, i + k] * returns[t, i]`, and that of its squares."""
    from scipy import fft  # Slow to load, and most studies pick nothing.

    sums = []
    for power in (1, 2):
        spectrum = fft.rfft2(positions**power) * fft.rfft2(returns**power).conj()
        sums.append(fft.irfft2(spectrum, positions.shape))
    return sums[0], sums[1]
