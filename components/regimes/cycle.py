"""The dominant cycle: the sine wave that, on top of a straight line, best fits the last bars."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from components.regimes.ideal import LONGEST_PERIOD, SHORTEST_PERIOD
from ensemble import Floats

SPANS = (20, 30, 40, 50, 60)
"""A bar is measured over the longest of these that it has history for. Telling a noisy cycle from a
slope takes a little over one period, and any more would only delay the news of a change."""
PERIODS = np.geomspace(SHORTEST_PERIOD, LONGEST_PERIOD, 65)
# BLAS rounds by the shape of its matrices, so a fixed shape keeps old bars the same as new ones arrive.
BATCH = 128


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
            measured[:, bars[span - 1 : stop]] = _measure(sliding_window_view(close[bars[:stop]], span))
    return Cycle(*measured)


def cycle_at_last_bar(closes: Floats) -> Cycle:
    """Measure many series of one length, given as rows without blanks."""
    span = max(span for span in SPANS if span <= closes.shape[1])
    return Cycle(*_measure(closes[:, -span:]))


def _measure(windows: Floats) -> Floats:
    """Least squares at every period at once; the best one wins."""
    count, span = windows.shape
    waves = _waves(span)
    batches = [_project(windows[start : start + BATCH], waves) for start in range(0, count, BATCH)]
    best, sine, cosine, slope, energy = np.hstack(batches)
    best = best.astype(int)
    period, residual = PERIODS[best], np.maximum(energy - sine**2 - cosine**2, 0)
    sine, cosine = sine / waves.sine_norm[best], cosine / waves.cosine_norm[best]
    slope = slope - sine * waves.sine_slope[best]
    # A straight line has no cycle, and rounding errors must not be taken for one.
    amplitude = np.maximum(np.hypot(sine, cosine), 1e-6 * np.abs(slope))
    phase = np.pi * (span - 1) / period - np.arctan2(sine, cosine)
    with np.errstate(invalid="ignore"):
        rise, noise = slope * period / amplitude, np.sqrt(residual / (span - 5)) / amplitude
    return np.where(amplitude > 0, [period, rise, noise, phase, np.full(count, span)], np.nan)


class _Waves(NamedTuple):
    """Sines and cosines over one span, less their own straight lines and scaled to length 1.

    Time is centred, so that sines are odd and cosines even, and the two are orthogonal.
    """

    time: Floats
    basis: Floats
    sine_norm: Floats
    cosine_norm: Floats
    sine_slope: Floats


@cache
def _waves(span: int) -> _Waves:
    time = np.arange(span) - (span - 1) / 2
    angles = 2 * np.pi * time[:, None] / PERIODS
    sine_slope = time @ np.sin(angles) / (time @ time)
    sines = np.sin(angles) - np.outer(time, sine_slope)
    cosines = np.cos(angles) - np.cos(angles).mean(axis=0)
    basis = np.hstack([sines, cosines])
    norms = np.linalg.norm(basis, axis=0)
    return _Waves(time, basis / norms, norms[: len(PERIODS)], norms[len(PERIODS) :], sine_slope)


def _project(windows: Floats, waves: _Waves) -> Floats:
    """For each window: its best period's number, its lengths along that sine and cosine, its own slope,
    and its sum of squares about its own straight line."""
    batch, rows = np.zeros((BATCH, windows.shape[1])), np.arange(BATCH)
    batch[: len(windows)] = windows - windows[:, -1:]
    slope = batch @ waves.time / (waves.time @ waves.time)
    batch -= batch.mean(axis=1, keepdims=True) + np.outer(slope, waves.time)
    sines, cosines = np.hsplit(batch @ waves.basis, 2)
    best = (sines**2 + cosines**2).argmax(axis=1)
    projected = [best, sines[rows, best], cosines[rows, best], slope, (batch**2).sum(axis=1)]
    return np.array(projected)[:, : len(windows)]
