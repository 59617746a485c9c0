"""What a record says about the edge of a series. Edges are Sharpe ratios over 252 bars.

Two kinds are told apart. A *strong* edge is rare, shows within a year or two, and may reverse or end.
A *faint* one lasts, but takes decades to prove, so what was believed beforehand matters most.
"""

from typing import NamedTuple

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.jit import jit

YEAR = 252
QUARTER = 63
WINSORISING_SCALE = 2.0
"""Moves are softened toward this many standard deviations: with fat tails, wild bars say least of an edge."""
STRONG = np.array([-2.0, -1.5, -1.0, 1.0, 1.5, 2.0])
"""The sizes that a strong edge may have."""
RENEWAL = QUARTER / 5000
"""The chance, each quarter, that it is drawn anew which series has a strong edge: once in twenty years."""
REDRAW = QUARTER / 2000
"""The chance that only its size and direction are: once in eight years."""


class Record(NamedTuple):
    """What following each series earned, by quarter and series. Each is centred, and scaled to size 1."""

    gains: Floats
    """Sharpe ratio times years."""
    years: Floats
    """Time in the market, weighted by the square of the position."""
    bars: Floats
    """Bars with an opinion and a finished label; 0 for a series that never changed."""


class Strong(NamedTuple):
    expected: Floats
    """The edge to expect from each series; negative for doing the opposite."""
    chance: Floats
    """The probability that it has a strong edge now."""


def record_of(outputs: Floats, labels: Floats, horizon: int = 1) -> Record:
    """`outputs` has a row for each series. Labels are detrended, so that leaning long is no edge."""
    known, scaled = ~np.isnan(labels), np.zeros(len(labels))
    if known.any() and np.ptp(labels[known]):
        # Overlapping labels repeat each bar's return `horizon` times.
        scaled[known] = _standardised(np.tanh(_standardised(labels[known]) / WINSORISING_SCALE)) / np.sqrt(
            horizon
        )
    return Record(*_by_quarter(np.require(outputs, float, ["C", "W"]), scaled, known * 1.0))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std())


def strong_edges(record: Record, chance: float, rivals: bool) -> Strong:
    """A Bayesian filter over the record, which amounts to averaging over every look-back at once.

    Each series has this prior `chance` of a strong edge. Among `rivals`, at most one has it at a time.
    """
    belief = _filter(record.gains, record.years, chance, rivals)
    return Strong((belief * STRONG).sum(axis=1), belief.sum(axis=1))


def expected_edges(record: Record, believed: Floats, doubt: float, chance: float) -> Floats:
    """Each series on its own: a strong edge by this prior `chance`, or else one near what is `believed`."""
    strong = strong_edges(record, chance, rivals=False)
    faint = (believed + doubt**2 * record.gains.sum(axis=0)) / (1 + doubt**2 * record.years.sum(axis=0))
    return np.asarray(strong.expected + (1 - strong.chance) * faint)


def faint_edges(x: Floats, y: Floats, believed: Floats, doubts: Floats) -> Floats:
    """The weight of each column of `x`, allowing for their overlap: a ridge that shrinks toward `believed`.

    `y` is in units of one bar's volatility.
    """
    surprise = y * np.sqrt(YEAR) - x @ believed
    return np.asarray(believed + np.linalg.solve(x.T @ x + np.diag(YEAR / doubts**2), x.T @ surprise))


@jit(fastmath={"reassoc", "contract"})
def _by_quarter(outputs: Floats, labels: Floats, known: Floats) -> tuple[Floats, Floats, Floats]:
    count, length = outputs.shape
    quarters = -(-length // QUARTER)
    gains, years, bars = np.zeros((quarters, count)), np.zeros((quarters, count)), np.zeros(count)
    for k in range(count):
        row, heard, total, squares = outputs[k], 0.0, 0.0, 0.0
        for t in range(length):
            weight = 0.0 if np.isnan(row[t]) else known[t]
            value = row[t] if weight else 0.0
            heard, total, squares = heard + weight, total + value, squares + value * value
        centre = total / heard
        variance = squares / heard - centre**2
        if not variance > 1e-12 * centre**2:
            continue
        bars[k] = heard
        for quarter in range(quarters):
            stop = length - (quarters - 1 - quarter) * QUARTER
            start, gain, exposure = max(stop - QUARTER, 0), 0.0, 0.0
            calls, earned, counted = row[start:stop], labels[start:stop], known[start:stop]
            for t in range(len(calls)):
                value = 0.0 if np.isnan(calls[t]) else calls[t] - centre
                gain, exposure = gain + value * earned[t], exposure + value * value * counted[t]
            gains[quarter, k], years[quarter, k] = (
                gain / np.sqrt(variance * YEAR),
                exposure / (variance * YEAR),
            )
    return gains, years, bars


@jit()
def _filter(gains: Floats, years: Floats, chance: float, rivals: bool) -> Floats:
    """The probability of each series having each size of strong edge, after the last quarter."""
    count, sizes = gains.shape[1], len(STRONG)
    belief, together = np.full((count, sizes), chance / sizes), count if rivals else 1
    for first in range(0, count, max(together, 1)):
        none = 1 - chance * together
        for quarter in range(len(gains)):
            total = none
            for k in range(first, first + together):
                for s in range(sizes):
                    evidence = STRONG[s] * (gains[quarter, k] - STRONG[s] * years[quarter, k] / 2)
                    belief[k, s] *= np.exp(evidence)
                    total += belief[k, s]
            none = (1 - RENEWAL) * none / total + RENEWAL * (1 - chance * together)
            for k in range(first, first + together):
                redrawn = REDRAW * belief[k].sum() / sizes
                for s in range(sizes):
                    kept = ((1 - REDRAW) * belief[k, s] + redrawn) / total
                    belief[k, s] = (1 - RENEWAL) * kept + RENEWAL * chance / sizes
    return belief
