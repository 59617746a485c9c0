"""What a record says about the edge of a series. An edge is a Sharpe ratio over a year of bars.

Two kinds are told apart. A *strong* edge is rare, shows within a year or two, and may reverse or end.
A *faint* one lasts, but takes decades to prove, so what was believed beforehand matters most.
"""

from collections.abc import Sequence
from math import ceil, isnan, sqrt
from typing import NamedTuple, Self

import numpy as np

from ensemble.core.arrays import Floats, Ints, for_loops
from ensemble.core.jit import jit
from ensemble.core.past import BarCosts
from ensemble.core.window import DAILY_YEAR

WINSORISING_SCALE = 2.0
"""Returns are winsorised at about this many standard deviations: wild bars say least about an edge."""
STRONG = np.array([-2.0, -1.5, -1.0, 1.0, 1.5, 2.0])
"""The sizes that a strong edge may have."""
RENEWAL = 63 / 5000
"""The chance, each quarter, that it is drawn anew which series has a strong edge: once in twenty years."""
REDRAW = 63 / 2000
"""The chance that only its size and direction are: once in eight years."""
MOST_SPARED = 1.25
"""The most Sharpe ratio that following a series at the account's pace is taken to save in costs."""


class Record(NamedTuple):
    """What following each series earned before costs, at a position of size 1."""

    gains: Floats
    """(quarters, series): the Sharpe ratio times the years."""
    years: Floats
    """(quarters, series): time in the market, weighted by the square of the position."""
    bars: Floats
    """For each series, its bars with an opinion and a finished label; 0 if it never took a position."""
    size: Floats
    """For each series, the root mean square of its position before it was scaled to 1."""

    @classmethod
    def joined(cls, records: Sequence["Record"]) -> Self:
        """All their series side by side. A shorter record begins with quarters that say nothing."""
        bars = np.concatenate([record.bars for record in records])
        quarters = max(len(record.gains) for record in records)
        gains, years = np.zeros((2, quarters, len(bars)))
        first = 0
        for record in records:
            own = np.s_[quarters - len(record.gains) :, first : first + len(record.bars)]
            gains[own], years[own] = record.gains, record.years
            first += len(record.bars)
        return cls(gains, years, bars, np.concatenate([record.size for record in records]))


class StrongEdges(NamedTuple):
    """The strong edges that a record points to."""

    expected: Floats
    """The edge to expect from each series; negative for doing the opposite."""
    chance: Floats
    """The probability that it has a strong edge now."""


def record_of(
    outputs: Floats, labels: Floats, horizon: int = 1, year: float = DAILY_YEAR, timing: bool = True
) -> Record:
    """The record of `outputs` (series, bars) against `labels` (bars,).

    With `timing`, positions are centred and labels detrended, so that leaning long is no edge: one market
    cannot show that its rise was more than luck. Many markets together can, so a pool takes both as they are.

    A year of being right on every bar, with returns of one standard deviation, is a ratio of sqrt(252):

    >>> labels = np.tile([1.0, -1.0], 126)
    >>> record = record_of(labels[None], labels)
    >>> record.gains.shape, round(float(record.gains.sum() / record.years.sum()), 1)
    ((4, 1), 15.9)
    """
    known, returns = ~np.isnan(labels), np.zeros(len(labels))
    if not timing:
        np.copyto(returns, labels, where=known)
    elif known.any() and np.ptp(labels[known]):
        returns[known] = _standardised(np.tanh(_standardised(labels[known]) / WINSORISING_SCALE))
    # Overlapping labels repeat each bar's return `horizon` times.
    returns /= np.sqrt(horizon)
    positions = for_loops(outputs)
    count, quarter = len(positions), max(round(year / 4), 1)
    by_quarter = (ceil(positions.shape[1] / quarter), count)
    record = Record(np.zeros(by_quarter), np.zeros(by_quarter), np.zeros(count), np.zeros(count))
    _sum_quarters(positions, returns, known * 1.0, float(year), timing, quarter, *record)
    return record


def yearly_costs(outputs: Floats, costs: BarCosts | None, year: float) -> Floats:
    """What following each row of `outputs` costs, as a Sharpe ratio times the size of its position.

    That is sqrt(year) times the mean of trading cost x |change of position| + holding cost x |position|.
    The account waits out a slow series' brief turns, and pays only the paced cost. A series that turns over
    on most bars cannot be slowed without being lost, and pays that share of the full cost if it is more.
    Lasting turns must be traded at any pace, so no series is spared more than `MOST_SPARED`.

    >>> always_long, holding = np.ones((1, 100)), np.full(100, 0.01)
    >>> yearly_costs(always_long, BarCosts(np.zeros(100), holding, np.zeros(100)), year=100).round(2).tolist()
    [0.1]
    """
    if costs is None:
        return np.zeros(len(outputs))
    x, trading, holding, paced = map(for_loops, (outputs, *costs))
    means = np.zeros(len(x))
    _fill_costs(x, trading, holding, paced, MOST_SPARED / np.sqrt(year), means)
    return np.asarray(means * np.sqrt(year))


def running_costs(outputs: Floats, record: Record, costs: BarCosts | None, year: float) -> Floats:
    """The Sharpe ratio that costs take from each series of a record."""
    return yearly_costs(outputs, costs, year) / np.where(record.size > 0, record.size, np.inf)


def after_costs(edges: Floats, costs: Floats) -> Floats:
    """Edges moved toward 0 by their costs. Doing the opposite of a series costs as much as following it.

    >>> after_costs(np.array([0.5, -0.5, 0.1]), np.array([0.25, 0.25, 0.25])).tolist()
    [0.25, -0.25, 0.0]
    """
    return np.asarray(np.sign(edges) * np.maximum(np.abs(edges) - costs, 0.0))


def strong_edges(record: Record, chance: float, rivals: bool) -> StrongEdges:
    """A Bayesian filter over the record, which amounts to averaging over every look-back at once.

    Each series has this prior `chance` of a strong edge. Among `rivals`, at most one has it at a time.

    A quarter multiplies the odds of an edge `s` by `exp(s * gains - s**2 * years / 2)`. Ten years at a ratio
    of 2 leave little doubt, and ten years at 0 little hope:

    >>> years = np.full((40, 2), 0.25)
    >>> record = Record(years * [2.0, 0.0], years, bars=np.full(2, 2520), size=np.ones(2))
    >>> strong_edges(record, chance=0.05, rivals=False).chance.round(1).tolist()
    [1.0, 0.0]
    """
    count = record.gains.shape[1]
    belief = np.full((count, len(STRONG)), chance / len(STRONG))
    evidence = np.multiply.outer(STRONG, record.gains)
    evidence -= np.multiply.outer(STRONG**2 / 2, record.years)
    # A series on its own starts with its record, so a longer one beside it does not change its last bits.
    idle_quarters = np.zeros(count, int) if rivals else (record.years.cumsum(axis=0) == 0).sum(axis=0)
    together = max(count, 1) if rivals else 1
    _update_belief(np.exp(evidence, out=evidence), idle_quarters, chance, together, np.empty(count), belief)
    return StrongEdges((belief * STRONG).sum(axis=1), belief.sum(axis=1))


def posterior_edges(prior: Floats, deviation: Floats | float, gains: Floats, years: Floats) -> Floats:
    """The faint edge to expect from a normal prior and a record: (m + d^2 gains) / (1 + d^2 years).

    A belief of 0.5, give or take 0.25, weighs as much as 16 years of evidence:

    >>> posterior_edges(np.array([0.5]), 0.25, gains=np.array([0.0]), years=np.array([16.0])).tolist()
    [0.25]
    """
    return np.asarray((prior + deviation**2 * gains) / (1 + deviation**2 * years))


def expected_edges(record: Record, prior: Floats, deviation: Floats | float, chance: float) -> Floats:
    """Each series on its own: a strong edge by this prior `chance`, or else a faint one near `prior`."""
    strong = strong_edges(record, chance, rivals=False)
    # Quarter by quarter, because numpy's own sums add in an order that depends on the number of series.
    nothing = np.zeros(len(record.bars))
    faint = posterior_edges(prior, deviation, sum(record.gains, nothing), sum(record.years, nothing))
    return np.asarray(strong.expected + (1 - strong.chance) * faint)


class Regression(NamedTuple):
    """Bayesian ridge regression of returns on positions. A weight times a position is a Sharpe ratio.

    `weights = prior + inv(x'x + diag(year / deviations**2)) @ x'(y * sqrt(year) - x @ prior)`
    """

    weights: Floats
    precision: Floats
    """(series, series), in bars."""

    @classmethod
    def fit(cls, x: Floats, y: Floats, prior: Floats, deviations: Floats, year: float) -> "Regression":
        """Shrink toward `prior`. `x` is (bars, series), and `y` is in units of one bar's volatility."""
        return cls.of_sums(x.T @ x, x.T @ y, prior, deviations, year)

    @classmethod
    def of_sums(
        cls, products: Floats, payoffs: Floats, prior: Floats, deviations: Floats, year: float
    ) -> "Regression":
        """The same from `x'x` and `x'y`."""
        precision = products + np.diag(year / deviations**2)
        surprise = payoffs * np.sqrt(year) - products @ prior
        return cls(prior + np.linalg.solve(precision, surprise), precision)

    def net_weights(self, costs: Floats, sides: Floats) -> Floats:
        """The weights that pay best once each has paid for its own trading, each on its given side.

        `costs` are `yearly_costs` times the number of bars.
        """
        if not costs.any() and (self.weights * sides >= 0).all():
            return self.weights
        return one_sided_solution(self.precision, self.precision @ self.weights - sides * costs, sides)


def one_sided_solution(matrix: Floats, target: Floats, sides: Floats) -> Floats:
    """Solve `matrix @ weights = target`, dropping the worst weight until none is on the wrong side of 0.

    `sides` has 1 or -1 for each weight, or 0 for one that must be 0.

    >>> one_sided_solution(np.array([[1.0, 0.5], [0.5, 1.0]]), np.array([1.0, 0.25]), np.ones(2)).tolist()
    [1.0, 0.0]
    """
    weights, kept = np.zeros(len(target)), np.flatnonzero(sides)
    while len(kept):
        solution = np.linalg.solve(matrix[np.ix_(kept, kept)], target[kept])
        margins = solution * sides[kept] * np.sqrt(matrix[kept, kept])
        if margins.min() >= 0:
            weights[kept] = solution
            break
        kept = np.delete(kept, margins.argmin())
    return weights


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std())


@jit(fastmath={"reassoc", "contract"})
def _sum_quarters(
    outputs: Floats,
    labels: Floats,
    known: Floats,
    year: float,
    centred: bool,
    span: int,
    gains: Floats,
    years: Floats,
    bars: Floats,
    sizes: Floats,
) -> None:
    """Fill in a `Record`. Quarters count back from the last bar, so only the oldest may be short."""
    (count, length), quarters = outputs.shape, len(gains)
    for k in range(count):
        row = outputs[k]
        opinions = total = squares = 0.0
        for t in range(length):
            weight = 0.0 if isnan(row[t]) else known[t]
            value = row[t] if weight else 0.0
            opinions += weight
            total += value
            squares += value * value
        if not opinions:
            continue
        centre = total / opinions if centred else 0.0
        variance = squares / opinions - (centre * centre)
        if not variance > 1e-12 * (centre * centre):
            continue
        bars[k] = opinions
        sizes[k] = sqrt(variance)
        for quarter in range(quarters):
            stop = length - (quarters - 1 - quarter) * span
            start = max(stop - span, 0)
            gain = exposure = 0.0
            forecasts, earned, counted = row[start:stop], labels[start:stop], known[start:stop]
            for t in range(len(forecasts)):
                value = 0.0 if isnan(forecasts[t]) else forecasts[t] - centre
                gain += value * earned[t]
                exposure += value * value * counted[t]
            gains[quarter, k] = gain / sqrt(variance * year)
            years[quarter, k] = exposure / (variance * year)


@jit(fastmath={"reassoc", "contract"})
def _fill_costs(
    outputs: Floats, trading: Floats, holding: Floats, paced: Floats, spared: float, means: Floats
) -> None:
    """Fill in each series' mean cost on a bar, as `yearly_costs` describes it."""
    for k in range(len(outputs)):
        row, in_full, at_pace, carrying, changes, sizes, bars = outputs[k], 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for t in range(1, len(row)):
            change, size = abs(row[t] - row[t - 1]), abs(row[t])
            known = not isnan(trading[t] * change + holding[t])
            in_full += trading[t] * change if known else 0.0
            at_pace += paced[t] * change if known else 0.0
            carrying += holding[t] * size if known else 0.0
            changes += change if known else 0.0
            sizes += size if known else 0.0
            bars += 1.0 if known else 0.0
        turnover = changes / sizes if changes < sizes else 1.0
        traded = np.maximum(np.maximum(at_pace, turnover * in_full), in_full - spared * sizes)
        means[k] = (traded + carrying) / bars if bars else 0.0


@jit()
def _update_belief(
    odds: Floats, idle: Ints, chance: float, together: int, none: Floats, belief: Floats
) -> None:
    """Carry the probability of each series having each size of strong edge through all the quarters.

    `odds` is (sizes, quarters, series). Among each `together` series at most one has an edge, and the first's
    place in `none` holds the probability that none has. The first so many quarters are `idle`.
    """
    count, sizes = len(belief), len(STRONG)
    for first in range(count):
        none[first] = 1 - chance * together
    for quarter in range(odds.shape[1]):
        for first in range(0, count, together):
            if quarter < idle[first]:
                continue
            total = none[first]
            for k in range(first, first + together):
                for s in range(sizes):
                    belief[k, s] *= odds[s, quarter, k]
                    total += belief[k, s]
            kept = (1 - RENEWAL) / total
            none[first] = kept * none[first] + RENEWAL * (1 - chance * together)
            for k in range(first, first + together):
                believed = 0.0
                for s in range(sizes):
                    believed += belief[k, s]
                drawn = (kept * REDRAW * believed + RENEWAL * chance) / sizes
                for s in range(sizes):
                    belief[k, s] = kept * (1 - REDRAW) * belief[k, s] + drawn
