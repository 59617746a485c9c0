"""The five ideal markets, each a sine wave plus a slope, and the measurement of those two in real bars.

The *dominant cycle* is the sine wave that, on top of a straight line, best fits the last bars.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ensemble import Floats

RISE_PER_CYCLE = {
    "cyclic": 0.0,
    "up_retracing": 1.333,
    "up_strong": 4.0,
    "down_retracing": -1.333,
    "down_strong": -4.0,
}
"""How far each regime's trend moves in one period, in amplitudes of its cycle."""
REGIMES = tuple(RISE_PER_CYCLE)
SHORTEST_PERIOD, LONGEST_PERIOD = 10.0, 50.0
SPANS = (20, 30, 40, 50, 60)
"""A bar is measured over the longest of these that it has history for. Telling a noisy cycle from a
slope takes a little over one period, and any more would only delay the news of a change."""
PERIODS = np.geomspace(SHORTEST_PERIOD, LONGEST_PERIOD, 65)
# BLAS rounds by the shape of its matrices, so a fixed shape keeps old bars the same as new ones arrive.
BATCH = 128

Labels = NDArray[np.intp]
"""Positions in `REGIMES`."""


class IdealMarkets(NamedTuple):
    """A row of closes for each market, with the truth about it."""

    closes: Floats
    regimes: Labels
    periods: Floats


def ideal_markets(count: int, bars: int = 100, noise: float | Floats = 0.0, seed: int = 0) -> IdealMarkets:
    """Draw markets of random regime, period, phase, level and scale.

    `noise` is the standard deviation of Gaussian noise in amplitudes, for all markets or for each.

    >>> markets = ideal_markets(3, bars=100, noise=0.2)
    >>> markets.closes.shape, [REGIMES[regime] for regime in markets.regimes]
    ((3, 100), ['down_strong', 'down_retracing', 'up_strong'])
    """
    random = np.random.default_rng(seed)
    regimes = random.integers(len(REGIMES), size=count)
    periods = random.uniform(SHORTEST_PERIOD, LONGEST_PERIOD, count)
    rises = np.array(list(RISE_PER_CYCLE.values()))[regimes]
    cycles = np.arange(bars)[:, None] / periods
    shapes = np.sin(2 * np.pi * (cycles + random.random(count))) + rises * cycles
    levels, scales = random.uniform(-1000, 1000, count), 10 ** random.uniform(-2, 2, count)
    closes = levels + scales * (shapes + noise * random.standard_normal(shapes.shape))
    return IdealMarkets(np.ascontiguousarray(closes.T), regimes, periods)


class Cycle(NamedTuple):
    """What was measured at each bar. None of it depends on the level or the scale of prices."""

    period: Floats
    rise: Floats
    """The trend's move over one period, in amplitudes."""
    noise: Floats
    """The standard deviation of what the fit leaves over, in amplitudes."""
    phase: Floats
    """In radians from the cycle's peak."""
    span: Floats


def cycle_at_each_bar(close: Floats) -> Cycle:
    """Measure a series. Blank closes are skipped, and bars that cannot be measured are NaN."""
    bars = np.flatnonzero(np.isfinite(close))
    measured = np.full((len(Cycle._fields), len(close)), np.nan)
    stops = [longer - 1 for longer in SPANS[1:]]  # where the next span has enough history to take over
    for span, stop in zip(SPANS, [*stops, None], strict=True):
        if len(bars) >= span:
            windows = sliding_window_view(close[bars[:stop]], span)
            measured[:, bars[span - 1 : stop]] = _waves(span).fit(windows)
    return Cycle(*measured)


def cycle_at_last_bar(closes: Floats) -> Cycle:
    """Measure many series of one length, given as rows without blanks."""
    span = max(span for span in SPANS if span <= closes.shape[1])
    return Cycle(*_waves(span).fit(closes[:, -span:]))


class _Waves:
    """Sines and cosines of every period over one span, less their own straight lines and scaled to length 1.

    Time is centred, so that sines are odd and cosines even, and the two are orthogonal.
    """

    def __init__(self, span: int) -> None:
        self.time = time = np.arange(span) - (span - 1) / 2
        angles = 2 * np.pi * time[:, None] / PERIODS
        self.sine_slope = time @ np.sin(angles) / (time @ time)
        sines = np.sin(angles) - np.outer(time, self.sine_slope)
        cosines = np.cos(angles) - np.cos(angles).mean(axis=0)
        basis = np.hstack([sines, cosines])
        norms = np.linalg.norm(basis, axis=0)
        self.basis, (self.sine_norm, self.cosine_norm) = basis / norms, np.split(norms, 2)

    def fit(self, windows: Floats) -> Floats:
        """The fields of a `Cycle` for each row of closes, by least squares at the best of all periods."""
        count, span = windows.shape
        batches = [self._project(windows[start : start + BATCH]) for start in range(0, count, BATCH)]
        best, sine, cosine, slope, energy = np.hstack(batches)[:, :count]
        best = best.astype(int)
        period, residual = PERIODS[best], np.maximum(energy - sine**2 - cosine**2, 0)
        sine, cosine = sine / self.sine_norm[best], cosine / self.cosine_norm[best]
        slope = slope - sine * self.sine_slope[best]
        # A straight line has no cycle, and rounding errors must not be taken for one.
        amplitude = np.maximum(np.hypot(sine, cosine), 1e-6 * np.abs(slope))
        phase = np.pi * (span - 1) / period - np.arctan2(sine, cosine)
        with np.errstate(invalid="ignore"):
            rise, noise = slope * period / amplitude, np.sqrt(residual / (span - 5)) / amplitude
        return np.where(amplitude > 0, [period, rise, noise, phase, np.full(count, span)], np.nan)

    def _project(self, windows: Floats) -> Floats:
        """For each window: its best period's number, its lengths along that sine and cosine, its own slope,
        and its sum of squares about its own straight line."""
        batch, rows = np.zeros((BATCH, windows.shape[1])), np.arange(BATCH)
        batch[: len(windows)] = windows - windows[:, -1:]
        slope = batch @ self.time / (self.time @ self.time)
        batch -= batch.mean(axis=1, keepdims=True) + np.outer(slope, self.time)
        sines, cosines = np.hsplit(batch @ self.basis, 2)
        best = (sines**2 + cosines**2).argmax(axis=1)
        return np.array([best, sines[rows, best], cosines[rows, best], slope, (batch**2).sum(axis=1)])


_waves = cache(_Waves)
